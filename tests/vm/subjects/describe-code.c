/* Prints what a file of any architecture says of each hex address on standard input: its name, and
 * how far above the stack pointer the caller's is, or "none": describe-code FILE. */
#include <stdio.h>

#include "src/unwind/code-file.h"

int
main (int argc, char **argv)
{
  KpElfFile *elf = argc == 2 ? kp_elf_file_new_for_path (argv[1]) : NULL;
  KpCodeFile *file;
  char line[32];

  g_assert_nonnull (elf);
  file = kp_code_file_new (elf, NULL);
  while (fgets (line, sizeof line, stdin) != NULL) {
    KpCodeSite site = { 0 };

    kp_code_file_describe (file, g_ascii_strtoull (line, NULL, 16), FALSE, &site);
    printf ("%s ", site.frame.name != NULL ? site.frame.name : "??");
    if (site.rule.kind == KP_CFI_FROM_SP)
      printf ("%d%s\n", site.rule.cfa_offset, site.rule.returns_by_link ? " link" : "");
    else
      puts ("none");
  }
  kp_code_file_unref (file);
  return 0;
}
