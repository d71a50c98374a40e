
/* Another folder may bring the same file. */
#if defined(__GNUC__)
#pragma weak ${name}
#endif
