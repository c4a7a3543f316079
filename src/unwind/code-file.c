#include "src/unwind/code-file.h"

#include "src/symbols/elf-symbols.h"

/* The C library's assembly stubs are this short. */
#define STUB_REACH 40

struct _KpCodeFile {
  const KpArch *arch;
  KpElfFile *elf;
  KpElfSymbols *symbols;
  KpCfi *cfi;
};

KpCodeFile *
kp_code_file_new (KpElfFile *elf, const KpArch *arch)
{
  KpCodeFile *self = g_new (KpCodeFile, 1);
  g_autoptr (KpElfFile) debug = kp_elf_file_new_for_debug_id ("", kp_elf_file_get_build_id (elf));

  *self = (KpCodeFile){ arch, elf, kp_elf_symbols_load (elf, debug), kp_cfi_new (elf, arch) };
  return self;
}

void
kp_code_file_free (KpCodeFile *self)
{
  if (self == NULL)
    return;
  kp_cfi_free (self->cfi);
  kp_elf_symbols_free (self->symbols);
  kp_elf_file_unref (self->elf);
  g_free (self);
}

const KpElfFile *
kp_code_file_get_elf (const KpCodeFile *self)
{
  return self->elf;
}

const KpCfiIndex *
kp_code_file_get_index (const KpCodeFile *self)
{
  return kp_cfi_get_index (self->cfi);
}

static const char *
name_stub (const KpCodeFile *self, guint64 start, gsize size)
{
  const KpCursor code = kp_elf_file_get_bytes (self->elf, start);

  return self->arch->name_stub (code.data, MIN (code.size, size));
}

/* Stripping takes the names of a stack's landmarks too, but their code gives them away. */
static const char *
name_landmark (const KpCodeFile *self, const KpCodeSite *site)
{
  const guint64 start = site->frame.function_offset;

  if (site->rule.is_signal_frame)
    return name_stub (self, start, STUB_REACH / 2);
  if (site->rule.kind != KP_RULE_OUTERMOST)
    return NULL;
  if (start == kp_elf_file_get_header (self->elf)->e_entry)
    return "_start";
  /* The child's half of clone() has a table entry to itself, just after the system call. */
  return name_stub (self, start - STUB_REACH, STUB_REACH);
}

void
kp_code_file_describe (const KpCodeFile *self, guint64 address, gboolean is_caller,
                       KpCodeSite *site)
{
  const KpCursor return_code = kp_elf_file_get_bytes (self->elf, address + 1);
  const guint64 entry = kp_elf_file_get_header (self->elf)->e_entry;
  const KpElfFunction *function = kp_elf_symbols_lookup (self->symbols, address);
  KpFrame *frame = &site->frame;

  /* Nothing called this code: makecontext() planted its address, and no table says so. */
  if (is_caller && self->arch->is_coroutine_start (return_code.data, return_code.size)) {
    site->rule = (KpUnwindRule){ KP_RULE_OUTERMOST };
    *frame = kp_frame_marker (KP_FRAME_COROUTINE, KP_LAYER_HOST_USER, NULL);
    return;
  }

  site->rule = kp_cfi_derive_rule (self->cfi, address);
  frame->mapping.build_id = kp_elf_file_get_build_id (self->elf);
  frame->offset = frame->function_offset = address;
  if (site->rule.kind != KP_RULE_NONE) {
    kp_cfi_find_function (self->cfi, address, &frame->function_offset);
  } else if (entry != 0 && address - entry < STUB_REACH) {
    /* The dynamic loader's entry point has no table. */
    site->rule.kind = KP_RULE_OUTERMOST;
    frame->function_offset = entry;
  }

  if (function != NULL)
    frame->function_offset = function->start;
  frame->name = function != NULL ? function->name : name_landmark (self, site);
}
