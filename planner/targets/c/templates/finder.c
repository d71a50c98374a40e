${signature}
{
    switch (index) {
${cases}
    default: return (void)${arena}, NULL;
    }
}

