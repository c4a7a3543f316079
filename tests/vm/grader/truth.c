#include "tests/vm/grader/truth.h"

#define MAX_ENTRY_SIZE 64

struct _Truth {
  char *root;
  KpAddressSpace *space;
  KpUserUnwinder *unwinder;
};

static KpCodeFile *
open_region (gpointer root, const KpRegion *region)
{
  g_autofree char *path = g_build_filename (root, region->path, NULL);
  KpElfFile *elf = kp_elf_file_new_for_path (path);

  if (elf == NULL)
    g_printerr ("%s is missing, so stacks through it can't be graded\n", path);
  return elf != NULL ? kp_code_file_new (elf, NULL) : NULL;
}

Truth *
truth_new (const char *root)
{
  Truth *self = g_new (Truth, 1);

  self->root = g_strdup (root);
  self->space = kp_address_space_new (&kp_arch_x86_64, open_region, self->root);
  self->unwinder = kp_user_unwinder_new (self->space, KP_UNWIND_FULL_STEPS);
  return self;
}

void
truth_free (Truth *self)
{
  kp_user_unwinder_free (self->unwinder);
  kp_address_space_free (self->space);
  g_free (self->root);
  g_free (self);
}

static KpRegs
renumber_for_dwarf (const KpKernelRegs *regs)
{
  static const guint8 numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };
  KpRegs result = { .pc = regs->ip };

  for (guint i = 0; i < KP_X86_N_REGISTERS; i++)
    if (kp_kernel_regs_has (regs, i))
      kp_regs_set (&result, numbers[i], regs->values[i]);
  return result;
}

/* The dynamic loader's entry has no unwind table to say that it is the root. */
static gboolean
adopt_entry (const Truth *self, KpFrame *frame)
{
  g_autofree char *path = g_build_filename (self->root, frame->mapping.path, NULL);
  g_autoptr (KpElfFile) elf = kp_elf_file_new_for_path (path);

  if (elf == NULL || frame->offset - kp_elf_file_get_header (elf)->e_entry >= MAX_ENTRY_SIZE)
    return FALSE;
  frame->function_offset = kp_elf_file_get_header (elf)->e_entry;
  return TRUE;
}

KpStackEnd
truth_walk (Truth *self, const Dump *dump, GArray *frames)
{
  const KpRegs regs = renumber_for_dwarf (&dump->regs);
  KpStackEnd end;

  kp_address_space_unmap_all (self->space);
  for (guint i = 0; i < dump->pages->len; i++) {
    const DumpedPage *page = &g_array_index (dump->pages, DumpedPage, i);
    const KpRegion region = { page->gva, page->gva + DUMP_PAGE_SIZE, page->file_offset,
                              .path = page->path };

    if (page->kind == KP_MAPPED_FILE)
      kp_address_space_map (self->space, &region);
  }
  end = kp_user_unwinder_walk (self->unwinder, &regs, dump_read_word, (gpointer) dump, frames);
  return end == KP_STACK_NO_UNWIND_INFO && frames->len > 0 &&
                 adopt_entry (self, &g_array_index (frames, KpFrame, frames->len - 1))
             ? KP_STACK_WHOLE
             : end;
}
