
const void *${name}_kept(void *arena, int index)
{
    switch (index) {
${cases}
    default: return (void)arena, NULL;
    }
}
