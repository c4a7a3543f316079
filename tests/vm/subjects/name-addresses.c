/* Samples random addresses in the code of a library or a kernel, as a perf.data would, and prints
 * "ADDRESS FUNCTION FILE:LINE" for each frame, innermost first: name-addresses FILE N. */
#include <stdio.h>

#include "src/base/file.h"
#include "src/symbols/vmlinux.h"
#include "tests/unit/perf-file.h"

#define SLIDE 0x2a00000
#define PID 7

static void
print_stack (const KpStackTable *stacks, KpStackId stack, guint64 address)
{
  for (; stack != KP_STACK_EMPTY; stack = kp_stack_table_get_caller (stacks, stack)) {
    const KpFrame *frame =
        kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, stack));

    if (frame->kind == KP_FRAME_CODE)
      printf ("%016" G_GINT64_MODIFIER "x %s %s:%u\n", address,
              frame->name != NULL ? frame->name : "??",
              frame->source.path != NULL ? frame->source.path : "??", frame->source.line);
  }
}

static KpElfFile *
open_binary (const char *path)
{
  g_autoptr (GBytes) file = kp_file_load_large (path, NULL, NULL);
  KpElfFile *kernel = kp_vmlinux_new (file, NULL);

  return kernel != NULL ? kernel : kp_elf_file_new_for_path (path);
}

int
main (int argc, char **argv)
{
  g_autoptr (KpElfFile) elf = argc == 3 ? open_binary (argv[1]) : NULL;
  g_autoptr (GArray) addresses = g_array_new (FALSE, FALSE, sizeof (guint64));
  g_autoptr (GRand) random = g_rand_new_with_seed (1);
  g_auto (PerfFile) file = perf_file_new ("x86_64");
  g_autoptr (KpProfile) profile = NULL;
  guint16 mode = PERF_RECORD_MISC_USER;
  guint64 start, end;
  GElf_Shdr text;

  g_assert_true (elf != NULL && kp_elf_file_find_section (elf, ".text", &text));
  if (kp_vmlinux_find (elf, "_text", &start) && kp_vmlinux_find (elf, "_etext", &end)) {
    mode = PERF_RECORD_MISC_KERNEL;
    perf_file_add_build_id (&file, mode, "[kernel.kallsyms]", kp_elf_file_get_build_id (elf));
    perf_file_add_map (&file, mode, PID, start + SLIDE, end - start, start + SLIDE,
                       "[kernel.kallsyms]_text");
  } else {
    perf_file_add_build_id (&file, mode, argv[1], kp_elf_file_get_build_id (elf));
    perf_file_add_map (&file, mode, PID, text.sh_addr + SLIDE, text.sh_size, text.sh_offset,
                       argv[1]);
  }
  while (addresses->len < g_ascii_strtoull (argv[2], NULL, 10)) {
    const guint64 address = text.sh_addr + g_rand_int_range (random, 0, (gint32) text.sh_size);

    g_array_append_val (addresses, address);
    perf_file_add_sample (&file, mode, PID, &(guint64){ address + SLIDE }, 1);
  }

  profile = perf_file_read (
      &file, &(KpSymbolPaths){ .host.vmlinux = mode == PERF_RECORD_MISC_KERNEL ? argv[1] : NULL });
  for (guint i = 0; i < addresses->len; i++) {
    print_stack (kp_profile_get_stacks (profile),
                 g_array_index (kp_profile_get_events (profile), KpEvent, i).stack,
                 g_array_index (addresses, guint64, i));
    putchar ('\n');
  }
  return 0;
}
