#include "src/unwind/code-file.h"

#include "src/symbols/elf-plt.h"
#include "src/symbols/elf-symbols.h"
#include "src/unwind/frame-tables.h"

/* The C library's assembly stubs are this short. */
#define STUB_REACH 40

struct _KpCodeFile {
  const KpArch *arch;
  KpElfFile *elf;
  KpElfSymbols *symbols;
  KpFrameTables *tables;
};

KpCodeFile *
kp_code_file_new (KpElfFile *elf, KpElfFile *debug)
{
  const KpArch *arch = kp_arch_for_machine (kp_elf_file_get_header (elf)->e_machine);
  KpCodeFile *self = g_rc_box_new (KpCodeFile);

  *self =
      (KpCodeFile){ arch, elf, kp_elf_symbols_load (elf, debug), kp_frame_tables_new (elf, debug) };
  return self;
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

  kp_frame_tables_free (self->tables);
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
  return kp_frame_tables_get_index (self->tables);
}

Dwarf_Frame *
kp_code_file_find_frame (const KpCodeFile *self, guint64 address)
{
  return kp_cfi_find_frame (kp_frame_tables_find (self->tables, address).table, address);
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

/* Go's stacks begin in these, though its tables give them a caller. */
static gboolean
is_go_root (const KpElfFunction *function)
{
  static const char *const roots[] = { "runtime.goexit",
                                       "runtime.goexit.abi0",
                                       "runtime.mstart",
                                       "runtime.mstart.abi0",
                                       "runtime.rt0_go",
                                       "runtime.rt0_go.abi0",
                                       NULL };

  return function != NULL && g_strv_contains (roots, function->name);
}

/* lld and mold write no table for their PLTs, and nor does any linker outside x86. */
static KpUnwindRule
infer_plt_rule (const KpCodeFile *self, guint64 start, guint64 address)
{
  const KpCursor code = kp_elf_file_get_bytes (self->elf, start);
  const gint32 return_size = self->arch->link_reg != 0 ? 0 : sizeof (guint64);
  guint depth = 0;

  if (self->arch->measure_plt_stack != NULL &&
      !self->arch->measure_plt_stack (code.data, code.size, address - start, &depth))
    return (KpUnwindRule){ KP_CFI_NONE };
  return (KpUnwindRule){ KP_CFI_FROM_SP, .returns_by_link = return_size == 0,
                         .cfa_offset = (gint32) depth + return_size,
                         .return_offset = -return_size };
}

/* A library has no entry point, but some linkers give it the start of its code as one. */
static gboolean
has_entry_point (const KpElfFile *elf)
{
  const GElf_Ehdr *header = kp_elf_file_get_header (elf);
  GElf_Shdr text;
  guint64 loader;

  return header->e_entry != 0 &&
         (header->e_type != ET_DYN || kp_elf_file_find_segment (elf, PT_INTERP, &loader) ||
          !kp_elf_file_find_section (elf, ".text", &text) || text.sh_addr != header->e_entry);
}

/* Some code has no table, and needs none. */
static void
infer_rule (const KpCodeFile *self, const KpElfFunction *function, KpCodeSite *site)
{
  const guint64 entry = kp_elf_file_get_header (self->elf)->e_entry;
  guint64 plt;

  if (kp_elf_plt_find_section (self->elf, site->frame.offset, &plt)) {
    site->rule =
        infer_plt_rule (self, function != NULL ? function->start : plt, site->frame.offset);
  } else if (site->frame.offset - entry < STUB_REACH && has_entry_point (self->elf) &&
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
  KpTableEntry entry;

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
  entry = kp_frame_tables_find (self->tables, address);
  site->rule = kp_cfi_derive_rule (entry.table, self->arch, address);
  site->is_indexed = entry.is_indexed;
  frame->offset = address;
  frame->function_offset = entry.start;
  if (is_go_root (function))
    site->rule = (KpUnwindRule){ KP_CFI_OUTERMOST };
  else if (site->rule.kind == KP_CFI_NONE)
    infer_rule (self, function, site);
  if (function != NULL)
    frame->function_offset = function->start;
  frame->name = function != NULL ? function->name : name_landmark (self, site);
}
