/* ${banner}
 *
 * The assembler copies the weights in from the file beside this one, so the compiler never sees
 * them. Their CRC-32 is ${crc}: it stands here so that a build system sees each change. */
#include "${name}_weights.h"

#if !defined(__GNUC__)
#error "Binary weights need GCC or Clang. Export the model with --weights source."
#endif

/* Define this as the file's path if __FILE__ is not one, as under -ffile-prefix-map. */
#ifndef ${NAME}_WEIGHTS_FILE
#define ${NAME}_WEIGHTS_FILE __FILE__ ".bin"
#endif

#define QUOTED(text) #text
#define EXPANDED(text) QUOTED(text)
#define SYMBOL EXPANDED(__USER_LABEL_PREFIX__) "${name}_weights"

#if defined(__APPLE__)
#define BEGIN ".section ${apple_section}\n"
#define END ".text\n"
#elif defined(__ELF__)
#define BEGIN ".pushsection ${elf_section}, \"a\"\n"
#define END ".type " SYMBOL ", %object\n.size " SYMBOL ", ${nbytes}\n.popsection\n"
#else
#define BEGIN ".section ${windows_section}, \"dr\"\n"
#define END ".text\n"
#endif

__asm__(BEGIN ".balign ${alignment}\n"
        ".globl " SYMBOL "\n" SYMBOL ":\n"
        ".incbin \"" ${NAME}_WEIGHTS_FILE "\", 0, ${nbytes}\n" END);
