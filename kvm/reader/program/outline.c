#include "kvm/reader/program/outline.h"

#include "kvm/reader/program/way-out.h"
#include "kvm/wire/abi.h"

#define WORD 8
#define FUNCTION_ALIGNMENT 16
#define MAX_PROLOGUE_INSTRUCTIONS 16
#define MAX_DISTANCE (32 * KP_PAGE_SIZE)

/* A branch to a cold part crosses other functions, but is rarely this short. */
#define MAX_BRANCH_LENGTH 2048

/* Decoding that begins within an instruction finds its way back within a few. */
#define LEAD_IN_SIZE 64

/* Looking at this many takes about as long as decoding one instruction. */
#define BRANCHES_PER_STEP 64

/* RBX, RBP and R12 to R15. */
#define PRESERVED_REGISTERS 0xf028

typedef enum {
  UNJUDGED,
  FUNCTION,
  BLOCK,
} Verdict;

/* An instruction that the one before it may never lead to. */
typedef struct {
  guint64 address;
  gboolean follows_call;
  gboolean is_padded;
  Verdict verdict;
} Opening;

typedef struct {
  guint64 from;
  guint64 to;
} Branch;

typedef struct {
  GArray *openings;
  GArray *branches; /* Only short, conditional ones. */
  gboolean is_doubtful;
} Page;

struct _KpOutline {
  KpInstructions *code;
  GHashTable *pages; /* By number. */
  gsize weight;
};

static void
page_free (gpointer data)
{
  Page *page = data;

  g_array_unref (page->openings);
  g_array_unref (page->branches);
  g_free (page);
}

KpOutline *
kp_outline_new (KpInstructions *code)
{
  return g_memdup2 (&(KpOutline){ code, g_hash_table_new_full (NULL, NULL, NULL, page_free) },
                    sizeof (KpOutline));
}

void
kp_outline_free (KpOutline *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->pages);
  g_free (self);
}

static gboolean
saves_register (const KpDecoded *instruction)
{
  return instruction->effect == KP_EFFECT_PUSH && (PRESERVED_REGISTERS >> instruction->source & 1);
}

static gboolean
has_prologue (KpOutline *self, guint64 address)
{
  for (guint i = 0; i < MAX_PROLOGUE_INSTRUCTIONS; i++) {
    const KpDecoded instruction = kp_instructions_decode (self->code, address);

    /* A push of RAX only aligns the stack. */
    if (saves_register (&instruction) ||
        (instruction.effect == KP_EFFECT_PUSH && instruction.source == KP_X86_AX && i <= 1) ||
        (instruction.effect == KP_EFFECT_SET && instruction.destination == KP_X86_SP &&
         instruction.source == KP_X86_SP && instruction.offset < 0))
      return TRUE;
    if (instruction.flow == KP_FLOW_CALL || !kp_decoded_goes_on (&instruction))
      break;
    address += instruction.size;
  }
  return FALSE;
}

/* Without padding or alignment, only a saved register hints that a call never returns. */
static gboolean
may_open_after_call (KpOutline *self, guint64 address, gboolean is_padded)
{
  KpDecoded first;

  if (is_padded || address % FUNCTION_ALIGNMENT == 0)
    return TRUE;
  first = kp_instructions_decode (self->code, address);
  return saves_register (&first);
}

/* Some linkers pad with zeros, of which the last would swallow the next function's first bytes. */
static KpDecoded
decode_or_skip_zero (KpOutline *self, guint64 address, KpFlow before)
{
  guint8 byte = 1;

  if (before != KP_FLOW_NEXT && before != KP_FLOW_BRANCH)
    kp_binary_read (self->code->binary, address, &byte, sizeof byte);
  return byte == 0 && kp_instructions_spend (self->code, 1)
             ? (KpDecoded){ KP_FLOW_NOP, sizeof byte }
             : kp_instructions_decode_flow (self->code, address);
}

static void
sweep (KpOutline *self, Page *page, KpAddressRange range, guint64 address, KpFlow before)
{
  gboolean is_padded = FALSE;

  while (address < range.end && *self->code->budget >= 0) {
    const KpDecoded instruction = decode_or_skip_zero (self, address, before);
    const gboolean is_filler = instruction.flow == KP_FLOW_NOP || instruction.flow == KP_FLOW_TRAP;

    if (address >= range.start && !is_filler && instruction.flow != KP_FLOW_UNKNOWN &&
        (before == KP_FLOW_CALL ? may_open_after_call (self, address, is_padded)
                                : !kp_decoded_goes_on (&(KpDecoded){ before })))
      g_array_append_vals (page->openings, &(Opening){ address, before == KP_FLOW_CALL, is_padded },
                           1);
    if (address >= range.start && instruction.flow == KP_FLOW_BRANCH &&
        instruction.target - address + MAX_BRANCH_LENGTH < 2 * MAX_BRANCH_LENGTH)
      g_array_append_vals (page->branches, &(Branch){ address, instruction.target }, 1);

    is_padded = instruction.flow == KP_FLOW_NOP;
    before = is_padded ? before : instruction.flow;
    address += MAX (instruction.size, 1);
  }
}

static gsize
weigh_page (const Page *page)
{
  return sizeof *page + page->openings->len * sizeof (Opening) +
         page->branches->len * sizeof (Branch);
}

static Page *
page_new (KpOutline *self, guint64 number, KpAddressRange segment)
{
  const KpAddressRange range = { MAX (number * KP_PAGE_SIZE, segment.start),
                                 MIN ((number + 1) * KP_PAGE_SIZE, segment.end) };
  const guint64 lead_in = range.start - MIN (range.start - segment.start, LEAD_IN_SIZE);
  const guint64 n_misses = self->code->n_misses;
  Page *page = g_new (Page, 1);
  guint8 byte;

  *page = (Page){ g_array_new (FALSE, FALSE, sizeof (Opening)),
                  g_array_new (FALSE, FALSE, sizeof (Branch)) };
  if (kp_binary_read (self->code->binary, range.start, &byte, sizeof byte) == 0)
    self->code->n_misses += range.start < range.end;
  else
    sweep (self, page, range, lead_in, lead_in == segment.start ? KP_FLOW_TRAP : KP_FLOW_NEXT);
  page->is_doubtful = self->code->n_misses != n_misses || *self->code->budget < 0;
  return page;
}

/* @near: an address in the same segment. */
static Page *
get_page (KpOutline *self, guint64 number, guint64 near)
{
  Page *page = g_hash_table_lookup (self->pages, GSIZE_TO_POINTER (number));

  if (page == NULL) {
    page = page_new (self, number, kp_binary_find_segment (self->code->binary, near));
    g_hash_table_insert (self->pages, GSIZE_TO_POINTER (number), page);
    self->weight += weigh_page (page);
  }
  self->code->n_misses += page->is_doubtful;
  kp_instructions_spend (self->code, page->openings->len / BRANCHES_PER_STEP);
  return page;
}

typedef enum {
  UNTOUCHED,
  CROSSED,
  TARGETED,
} Contact;

static Contact
find_contact (KpOutline *self, guint64 address)
{
  Contact contact = UNTOUCHED;

  for (guint64 number = (address - MIN (address, MAX_BRANCH_LENGTH)) / KP_PAGE_SIZE;
       number <= (address + MAX_BRANCH_LENGTH) / KP_PAGE_SIZE; number++) {
    const GArray *branches = get_page (self, number, address)->branches;

    kp_instructions_spend (self->code, branches->len / BRANCHES_PER_STEP);
    for (guint i = 0; i < branches->len; i++) {
      const Branch branch = g_array_index (branches, Branch, i);

      if (branch.to == address && branch.from < address)
        return TARGETED;
      if ((branch.from < address) != (branch.to < address))
        contact = CROSSED;
    }
  }
  return contact;
}

static gboolean
has_no_frame (const KpFrameRule *rule)
{
  return rule->sp.kind == KP_VALUE_REGISTER && rule->sp.base == KP_X86_SP &&
         rule->sp.offset == WORD;
}

static gboolean
starts_function (KpOutline *self, const Opening *opening)
{
  const Contact contact = find_contact (self, opening->address);
  const gboolean is_prologue = contact != TARGETED && has_prologue (self, opening->address);
  KpFrameRule rule;
  KpWayOut way;

  if (contact != UNTOUCHED && (!is_prologue || (opening->follows_call && !opening->is_padded)))
    return FALSE;
  way = kp_find_way_out (self->code, opening->address, 0, FALSE, &rule);

  /* An interpreter's cases look like functions that end in a tail call, but follow no call. */
  if (way > KP_WAY_BY_POINTER ||
      (way == KP_WAY_BY_POINTER && !is_prologue && opening->follows_call && opening->is_padded))
    return has_no_frame (&rule);
  return is_prologue && contact == UNTOUCHED;
}

static gboolean
is_function (KpOutline *self, Page *page, Opening *opening)
{
  const guint64 n_misses = self->code->n_misses;

  if (opening->verdict == UNJUDGED && *self->code->budget >= 0) {
    opening->verdict = starts_function (self, opening) ? FUNCTION : BLOCK;
    page->is_doubtful |= self->code->n_misses != n_misses;
  }
  return opening->verdict == FUNCTION;
}

typedef gboolean (*IsWanted) (KpOutline *self, Page *page, Opening *opening);

static guint64
look_back (KpOutline *self, guint64 address, KpAddressRange bounds, IsWanted is_wanted)
{
  const guint64 lowest = MAX (bounds.start, address - MIN (address, MAX_DISTANCE));

  for (guint64 number = address / KP_PAGE_SIZE + 1; number-- > lowest / KP_PAGE_SIZE;) {
    Page *page = get_page (self, number, address);

    for (guint i = page->openings->len; i-- > 0;) {
      Opening *opening = &g_array_index (page->openings, Opening, i);

      if (opening->address <= address && opening->address >= lowest &&
          is_wanted (self, page, opening))
        return opening->address;
    }
  }
  return 0;
}

guint64
kp_outline_find_start (KpOutline *self, guint64 address, KpAddressRange bounds)
{
  return look_back (self, address, bounds, is_function);
}

static gboolean
is_block (KpOutline *self, Page *page, Opening *opening)
{
  return !opening->follows_call || is_function (self, page, opening);
}

guint64
kp_outline_find_block (KpOutline *self, guint64 address, KpAddressRange bounds)
{
  const guint64 start = look_back (self, address, bounds, is_block);

  return start != 0 ? start : MAX (bounds.start, address - address % KP_PAGE_SIZE);
}

guint64
kp_outline_find_end (KpOutline *self, guint64 address, KpAddressRange bounds)
{
  const guint64 end = address + MIN (bounds.end - address, MAX_DISTANCE);

  for (guint64 number = address / KP_PAGE_SIZE; number <= (end - 1) / KP_PAGE_SIZE; number++) {
    Page *page = get_page (self, number, address);

    for (guint i = 0; i < page->openings->len; i++) {
      Opening *opening = &g_array_index (page->openings, Opening, i);

      if (opening->address > address && opening->address < end && is_function (self, page, opening))
        return opening->address;
    }
  }
  return end;
}

gboolean
kp_outline_is_entry (KpOutline *self, KpAddressRange range)
{
  KpFrameRule rule;
  const KpWayOut way = kp_find_way_out (self->code, range.start, range.end, FALSE, &rule);

  if (way > KP_WAY_BY_POINTER)
    return has_no_frame (&rule);
  return has_prologue (self, range.start) || (way == KP_WAY_BY_POINTER && has_no_frame (&rule));
}

static gboolean
forget_if_doubtful (gpointer number, gpointer data, gpointer outline)
{
  const Page *page = data;

  ((KpOutline *) outline)->weight -= page->is_doubtful ? weigh_page (page) : 0;
  return page->is_doubtful;
}

void
kp_outline_forget_doubts (KpOutline *self)
{
  g_hash_table_foreach_remove (self->pages, forget_if_doubtful, self);
}

gsize
kp_outline_get_weight (const KpOutline *self)
{
  return self->weight;
}
