/* Linked into a program, this makes it print its peak resident memory in KiB as it ends. */
#include <stdio.h>

__attribute__((destructor)) static void print_peak(void)
{
    char line[256];
    long kib;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (sscanf(line, "VmHWM: %ld", &kib) == 1) printf("%ld\n", kib);
}
