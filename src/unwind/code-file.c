#include "src/unwind/code-file.h"

#include "src/symbols/elf-copy.h"
#include "src/symbols/elf-symbols.h"

/* The C library's assembly stubs are this short. */
#define STUB_REACH 40

struct _KpCodeFile {
  const KpArch *arch;
  KpElfFile *elf;
  KpElfSymbols *symbols;
  Dwarf_CFI *cfi; /* (nullable) */
  KpUnwindIndex index;
};

KpCodeFile *
kp_code_file_new (KpElfFile *elf, KpElfFile *debug)
{
  const KpArch *arch = kp_arch_for_machine (kp_elf_file_get_header (elf)->e_machine);
  KpCodeFile *self = g_rc_box_new (KpCodeFile);

  *self = (KpCodeFile){ arch, elf, kp_elf_symbols_load (elf, debug),
                        dwarf_getcfi_elf (kp_elf_file_get_elf (elf)), kp_unwind_index_read (elf) };
  return self;
}

KpCodeFile *
kp_code_file_load (KpElfFile *elf)
{
  g_autoptr (KpElfFile) debug = elf != NULL ? kp_elf_file_copy_debug_file (elf) : NULL;

  return elf != NULL ? kp_code_file_new (elf, debug) : NULL;
}

KpCodeFile *
kp_code_file_ref (KpCodeFile *self)
{
  return g_rc_box_acquire (self);
}

static void
clear (gpointer data)
{
  KpCodeFile *self = data;

  dwarf_cfi_end (self->cfi);
  kp_elf_symbols_free (self->symbols);
  kp_elf_file_unref (self->elf);
}

void
kp_code_file_unref (KpCodeFile *self)
{
  if (self != NULL)
    g_rc_box_release_full (self, clear);
}

const KpElfFile *
kp_code_file_get_elf (const KpCodeFile *self)
{
  return self->elf;
}

const KpUnwindIndex *
kp_code_file_get_index (const KpCodeFile *self)
{
  return &self->index;
}

Dwarf_Frame *
kp_code_file_find_frame (const KpCodeFile *self, guint64 address)
{
  return kp_cfi_find_frame (self->cfi, address);
}

gboolean
kp_code_file_find_callee (const KpCodeFile *self, guint64 return_address, guint64 *target)
{
  const KpCursor code = kp_elf_file_get_bytes (self->elf, return_address - KP_CALL_CODE_SIZE);

  return self->arch->decode_call != NULL && code.size >= KP_CALL_CODE_SIZE &&
         self->arch->decode_call (code.data, return_address, target);
}

static const char *
name_stub (const KpCodeFile *self, guint64 start, gsize size)
{
  const KpCursor code = kp_elf_file_get_bytes (self->elf, start);

  return self->arch->name_stub != NULL ? self->arch->name_stub (code.data, MIN (code.size, size))
                                       : NULL;
}

/* Stripping takes the names of a stack's landmarks too, but their code gives them away. */
static const char *
name_landmark (const KpCodeFile *self, const KpCodeSite *site)
{
  const guint64 start = site->frame.function_offset;

  if (site->rule.is_signal_frame)
    return name_stub (self, start, STUB_REACH / 2);
  if (site->rule.kind != KP_CFI_OUTERMOST)
    return NULL;
  if (start == kp_elf_file_get_header (self->elf)->e_entry)
    return "_start";
  /* The child's half of clone() has a table entry to itself, just after the system call. */
  return name_stub (self, start - STUB_REACH, STUB_REACH);
}

static gboolean
is_coroutine_start (const KpCodeFile *self, guint64 address)
{
  const KpCursor code = kp_elf_file_get_bytes (self->elf, address);

  return self->arch->is_coroutine_start != NULL &&
         self->arch->is_coroutine_start (code.data, code.size);
}

static gboolean
is_sigreturn (const KpCodeFile *self, guint64 address)
{
  const KpCursor code = kp_elf_file_get_bytes (self->elf, address);

  return self->arch->sigreturn_code != NULL &&
         kp_cursor_starts_with (&code, self->arch->sigreturn_code, KP_SIGRETURN_CODE_SIZE);
}

/* Some code has no table, and needs none. */
static void
infer_rule (const KpCodeFile *self, const KpElfFunction *function, KpCodeSite *site)
{
  const guint64 entry = kp_elf_file_get_header (self->elf)->e_entry;

  if (function != NULL && self->arch->link_reg != 0 && g_str_has_suffix (function->name, "@plt")) {
    site->rule = (KpUnwindRule){ KP_CFI_FROM_SP, .returns_by_link = TRUE };
  } else if (entry != 0 && site->frame.offset - entry < STUB_REACH &&
             (function == NULL || function->start == entry)) {
    /* The dynamic loader's entry point. */
    site->rule.kind = KP_CFI_OUTERMOST;
    site->frame.function_offset = entry;
  }
}

void
kp_code_file_describe (const KpCodeFile *self, guint64 address, gboolean is_caller,
                       KpCodeSite *site)
{
  const guint64 pc = is_caller ? address + 1 : address;
  const KpElfFunction *function;
  KpFrame *frame = &site->frame;

  /* Nothing called this code: makecontext() planted its address, and no table says so. */
  if (is_caller && is_coroutine_start (self, pc)) {
    site->rule = (KpUnwindRule){ KP_CFI_OUTERMOST };
    *frame = kp_frame_marker (KP_FRAME_COROUTINE, KP_LAYER_HOST_USER, NULL);
    return;
  }
  frame->mapping.build_id = kp_elf_file_get_build_id (self->elf);
  if (is_sigreturn (self, pc)) {
    site->rule = (KpUnwindRule){ KP_CFI_SIGRETURN, .is_signal_frame = TRUE };
    function = kp_elf_symbols_lookup (self->symbols, pc);
    frame->name = function != NULL ? function->name : "rt_sigreturn";
    frame->offset = frame->function_offset = pc;
    return;
  }

  function = kp_elf_symbols_lookup (self->symbols, address);
  site->rule = kp_cfi_derive_rule (self->cfi, self->arch, address);
  frame->offset = frame->function_offset = address;
  if (site->rule.kind != KP_CFI_NONE)
    kp_unwind_index_find (&self->index, address, &frame->function_offset, NULL);
  else
    infer_rule (self, function, site);
  if (function != NULL)
    frame->function_offset = function->start;
  frame->name = function != NULL ? function->name : name_landmark (self, site);
}
