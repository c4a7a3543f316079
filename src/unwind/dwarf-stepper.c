#include "src/unwind/dwarf-stepper.h"

#include <libunwind.h>

/* Exported, and needed by every remote unwinder, but in no header. */
#define search_unwind_table UNW_OBJ (dwarf_search_unwind_table)
int search_unwind_table (unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table,
                         unw_proc_info_t *info, int need_unwind_info, void *data);

struct _KpDwarfStepper {
  unw_addr_space_t space;
  unw_cursor_t cursor;
  const KpRegs *regs;
  KpReadWord read_word;
  gpointer memory;
  const KpCodeSite *site;
  KpStackEnd trouble; /* What an accessor last refused, which libunwind doesn't pass on. */
};

static int
find_proc_info (unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info, int need_unwind_info,
                void *data)
{
  const KpCodeSite *site = ((KpDwarfStepper *) data)->site;
  const KpUnwindIndex *index = kp_code_file_get_index (site->file);
  unw_dyn_info_t table = {
    .start_ip = pc,
    .end_ip = pc + 1,
    .format = UNW_INFO_FORMAT_REMOTE_TABLE,
    .u.rti = { .segbase = index->base + site->load_bias,
               .table_data = index->address + site->load_bias,
               .table_len = index->n_entries * (2 * sizeof (gint32)) / sizeof (unw_word_t) },
  };
  const int result = search_unwind_table (space, pc, &table, info, need_unwind_info, data);

  /* On this one error libunwind would go on to guess from the frame pointer. */
  return result == -UNW_ENOINFO ? -UNW_EINVAL : result;
}

static void
put_unwind_info (unw_addr_space_t space, unw_proc_info_t *info, void *data)
{
  /* libunwind frees what its own table search allocated. */
}

static int
get_dyn_info_list_addr (unw_addr_space_t space, unw_word_t *address, void *data)
{
  return -UNW_ENOINFO;
}

static int
access_mem (unw_addr_space_t space, unw_word_t address, unw_word_t *word, int write, void *data)
{
  KpDwarfStepper *self = data;
  const KpCodeSite *site = self->site;

  if (site != NULL) {
    KpCursor bytes =
        kp_elf_file_get_bytes (kp_code_file_get_elf (site->file), address - site->load_bias);

    /* Tables are read in whole words, and the last may reach past the segment. */
    *word = 0;
    if (bytes.size > 0 && kp_cursor_read_copy (&bytes, word, MIN (bytes.size, sizeof *word), NULL))
      return 0;
  }
  if (self->read_word (self->memory, address, word))
    return 0;
  self->trouble = KP_STACK_COPY_ENDED;
  return -UNW_EINVAL;
}

static int
access_reg (unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write, void *data)
{
  KpDwarfStepper *self = data;

  if (number == UNW_REG_IP) {
    *value = self->regs->pc;
  } else if (number < KP_MAX_REGS && kp_regs_has (self->regs, number)) {
    *value = self->regs->values[number];
  } else {
    self->trouble = KP_STACK_NO_REGISTERS;
    return -UNW_EBADREG;
  }
  return 0;
}

KpDwarfStepper *
kp_dwarf_stepper_new (void)
{
  unw_accessors_t accessors = {
    .find_proc_info = find_proc_info,
    .put_unwind_info = put_unwind_info,
    .get_dyn_info_list_addr = get_dyn_info_list_addr,
    .access_mem = access_mem,
    .access_reg = access_reg,
  };
  KpDwarfStepper *self = g_new0 (KpDwarfStepper, 1);

  self->space = unw_create_addr_space (&accessors, 0);
  unw_set_caching_policy (self->space, UNW_CACHE_GLOBAL);
  return self;
}

void
kp_dwarf_stepper_free (KpDwarfStepper *self)
{
  if (self == NULL)
    return;
  unw_destroy_addr_space (self->space);
  g_free (self);
}

void
kp_dwarf_stepper_forget (KpDwarfStepper *self)
{
  unw_flush_cache (self->space, 0, 0);
}

gboolean
kp_dwarf_stepper_start (KpDwarfStepper *self, const KpRegs *regs, KpReadWord read_word,
                        gpointer memory)
{
  self->regs = regs;
  self->read_word = read_word;
  self->memory = memory;
  self->site = NULL;
  return unw_init_remote (&self->cursor, self->space, self) == 0;
}

KpStackEnd
kp_dwarf_stepper_step (KpDwarfStepper *self, const KpCodeSite *site, guint64 *pc, guint64 *sp)
{
  int result;

  self->site = site;
  self->trouble = KP_STACK_NO_UNWIND_INFO;
  result = unw_step (&self->cursor);
  if (result == 0)
    return KP_STACK_BAD_ADDRESS;
  if (result < 0 || unw_get_reg (&self->cursor, UNW_REG_IP, pc) != 0 ||
      unw_get_reg (&self->cursor, UNW_REG_SP, sp) != 0)
    return self->trouble;
  return KP_STACK_WHOLE;
}
