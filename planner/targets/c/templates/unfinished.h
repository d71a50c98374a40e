/* ${banner} */
${given_name}
#error "The export of ${name} was interrupted. Export it again."
