#include "kvm/reader/other-stacker.h"

#include "kvm/reader/credit.h"
#include "kvm/reader/pe/locator.h"
#include "kvm/reader/x86/halt.h"
#include "kvm/reader/x86/spaces.h"
#include "src/profile/other-guests.h"
#include "src/unwind/flat-stack.h"
#include "src/unwind/stack-end.h"

/* Pages are kept for the first time, or only for the second if they don't map a sample's code. */
#define PAGE_LIFE_US (500 * G_TIME_SPAN_MILLISECOND)
#define DOUBTED_PAGE_LIFE_US (20 * G_TIME_SPAN_MILLISECOND)

#define MAX_BYTES_PER_SAMPLE (24 << 20)
#define FIRST_SEARCH_INTERVAL_US G_TIME_SPAN_SECOND
#define MAX_SEARCH_INTERVAL_US (30 * G_TIME_SPAN_SECOND)

struct _KpOtherStacker {
  const KpReaderConfig *config;
  KpOtherTally *tally;
  KpMemory *memory;
  gint64 forgotten_us;
  KpPeLocator *locator;
  KpSpaces *spaces;
  KpCredit credit;

  KpPaging kernel_paging; /* The latest tables that have mapped the kernel's code. */
  gint64 next_search_us;
  gint64 search_interval_us;
};

/* What is known of the code at one address. */
typedef struct {
  KpFrame frame;
  KpStackEnd end;
  gboolean is_program;
  gboolean is_readable;
  gboolean follows_halt;
} Code;

KpOtherStacker *
kp_other_stacker_new (const KpReaderConfig *config, const KpMachine *machine, KpOtherTally *tally)
{
  KpOtherStacker *self = g_new0 (KpOtherStacker, 1);

  self->config = config;
  self->tally = tally;
  self->memory = kp_memory_new (machine);
  self->locator = kp_pe_locator_new (machine, self->memory);
  self->spaces = kp_spaces_new (self->memory);
  self->credit = kp_credit_new ();
  self->search_interval_us = FIRST_SEARCH_INTERVAL_US;
  return self;
}

void
kp_other_stacker_free (KpOtherStacker *self)
{
  if (self == NULL)
    return;
  kp_spaces_free (self->spaces);
  kp_pe_locator_free (self->locator);
  kp_memory_free (self->memory);
  g_free (self);
}

static void
forget_pages (KpOtherStacker *self, gint64 life_us)
{
  const gint64 now_us = g_get_monotonic_time ();

  if (now_us - self->forgotten_us < life_us && !kp_memory_is_exhausted (self->memory))
    return;
  kp_memory_forget (self->memory);
  self->forgotten_us = now_us;
}

static gboolean
begin_work (KpOtherStacker *self)
{
  forget_pages (self, PAGE_LIFE_US);
  kp_memory_set_allowance (self->memory, MAX_BYTES_PER_SAMPLE);
  return kp_credit_allows (&self->credit);
}

/* Turns to @paging. Returns: whether it maps @gva. */
static gboolean
try_tables (KpOtherStacker *self, KpPaging paging, guint64 gva)
{
  guint64 gpa;
  guint8 byte;

  kp_memory_set_paging (self->memory, paging);
  return (paging & KP_PTE_ADDRESS_MASK) != 0 && kp_memory_translate (self->memory, gva, &gpa) &&
         kp_memory_read_physical (self->memory, gpa, &byte, sizeof byte);
}

static gboolean
search_for_tables (KpOtherStacker *self, KpPaging paging, guint64 gva)
{
  if (g_get_monotonic_time () < self->next_search_us)
    return FALSE;
  paging = kp_spaces_search_for_kernel (self->memory, paging & KP_PAGING_LEVELS_MASK, gva);
  self->next_search_us = g_get_monotonic_time () + self->search_interval_us;
  self->search_interval_us = MIN (2 * self->search_interval_us, MAX_SEARCH_INTERVAL_US);
  return paging != 0;
}

/* Every process has the same upper half, so any tables will do for that. Those that have served are
 * best: a sample's own may be a process's second ones, which map little more than the entry code.
 */
static gboolean
choose_tables (KpOtherStacker *self, KpContext context, guint64 gva)
{
  const KpPaging paging = kp_context_get_paging (context);

  if (!kp_gva_is_kernel (gva))
    return try_tables (self, paging, gva);
  if (!try_tables (self, self->kernel_paging, gva) && !try_tables (self, paging, gva) &&
      !search_for_tables (self, paging, gva))
    return FALSE;
  self->kernel_paging = kp_memory_get_paging (self->memory);
  return TRUE;
}

static gboolean
find_tables (KpOtherStacker *self, KpContext context, guint64 gva)
{
  if (choose_tables (self, context, gva))
    return TRUE;
  forget_pages (self, DOUBTED_PAGE_LIFE_US);
  return choose_tables (self, context, gva);
}

/* Stale tables may be another process's, which has other code at the same address. */
static gboolean
may_read_code (const KpOtherStacker *self, KpContext context)
{
  return (context & KP_PAGING_LEVELS_MASK) != 0 &&
         ((context & KP_CONTEXT_KERNEL) ||
          (self->config->programs == KP_GUEST_PROGRAMS_ON && !(context & KP_CONTEXT_STALE)));
}

static Code
read_code (KpOtherStacker *self, KpContext context, guint64 gva)
{
  const gboolean in_kernel = (context & KP_CONTEXT_KERNEL) != 0;
  Code code = { { .layer = KP_LAYER_GUEST_USER }, KP_STACK_NOT_UNWOUND };

  if (in_kernel)
    code.frame = (KpFrame){ .layer = KP_LAYER_GUEST_KERNEL, .offset = gva, .function_offset = gva };
  if (!may_read_code (self, context))
    return code;
  if (!begin_work (self)) {
    code.end = KP_STACK_OVER_BUDGET;
    return code;
  }
  code.is_readable = find_tables (self, context, gva);
  if (code.is_readable) {
    code.follows_halt = in_kernel && kp_x86_follows_halt (self->memory, gva);
    self->tally->n_in_modules +=
        kp_pe_locator_locate (self->locator, gva, &code.frame, &code.is_program);
  }
  kp_credit_charge (&self->credit);
  if (self->config->symbols == KP_GUEST_SYMBOLS_NONE)
    code.frame.name = NULL;
  return code;
}

/* @program: (nullable): one that it has been seen to run. */
static void
append_space (KpOtherStacker *self, KpContext context, const char *program, GArray *frames)
{
  KpFrame marker;
  KpSpace *space;

  if ((context & KP_PTE_ADDRESS_MASK) == 0 || (context & KP_CONTEXT_STALE) || !begin_work (self))
    return;
  space = kp_spaces_find (self->spaces, kp_context_get_paging (context));
  kp_credit_charge (&self->credit);
  if (program != NULL && g_strcmp0 (program, space->program) != 0) {
    g_free (space->program);
    space->program = g_strdup (program);
  }
  marker = kp_frame_marker (KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, space->name);
  marker.process.program = space->program;
  g_array_append_val (frames, marker);
}

static void
append_cut (KpLayer layer, KpStackEnd end, GArray *frames)
{
  kp_stack_end_segment (frames, frames->len, layer, end);
}

void
kp_other_stacker_build (KpOtherStacker *self, KpContext context, const guint64 *ip_gva,
                        gboolean in_guest, GArray *frames)
{
  static const KpFrame halt = { .layer = KP_LAYER_GUEST_KERNEL, .name = KP_HALTED_FUNCTION };
  Code code;

  self->tally->n_without_space += (context & KP_CONTEXT_STALE) != 0;
  if (ip_gva == NULL) {
    append_space (self, context, NULL, frames);
    append_cut (KP_LAYER_GUEST_KERNEL, KP_STACK_NO_REGISTERS, frames);
    return;
  }
  code = read_code (self, context, *ip_gva);
  append_space (self, context,
                code.is_program && (context & KP_CONTEXT_USER) ? code.frame.mapping.path : NULL,
                frames);
  append_cut (code.frame.layer, code.end, frames);
  g_array_append_val (frames, code.frame);
  if (!in_guest)
    return;
  self->tally->n_ticks++;
  self->tally->n_unread_ticks += (context & KP_CONTEXT_KERNEL) && !code.is_readable;
  if (code.follows_halt)
    g_array_append_val (frames, halt);
}

void
kp_other_stacker_append_code (KpOtherStacker *self, KpContext context, guint64 ip_gva,
                              GArray *frames)
{
  const Code code = read_code (self, context, ip_gva);

  g_array_append_val (frames, code.frame);
}

void
kp_other_stacker_append_space (KpOtherStacker *self, KpContext context, GArray *frames)
{
  append_space (self, context, NULL, frames);
}
