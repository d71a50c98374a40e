/* ${banner} */
#error "The export of ${name} was interrupted. Export it again."
