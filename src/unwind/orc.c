#include "src/unwind/orc.h"

#include <string.h>

#include "src/base/search.h"

typedef struct {
  gint16 sp_offset;
  gint16 bp_offset;
  guint16 flags;
} Entry;

G_STATIC_ASSERT (sizeof (Entry) == KP_ORC_ENTRY_SIZE);

struct _KpOrcTable {
  KpOrcFormat format;
  guint64 ips_gva;
  GBytes *ips;
  GBytes *entries;
  gsize n_entries;
};

#define N_REGISTER_CODES 16

static const KpKernelBase bases_4_14[N_REGISTER_CODES] = {
  KP_BASE_NONE, KP_BASE_FRAME, KP_BASE_DX,  KP_BASE_DI,          KP_BASE_BP,
  KP_BASE_SP,   KP_BASE_R10,   KP_BASE_R13, KP_BASE_BP_INDIRECT, KP_BASE_SP_INDIRECT,
};

static const KpKernelBase bases_7_1[N_REGISTER_CODES] = {
  KP_BASE_NONE, KP_BASE_AX,  KP_BASE_DX,    KP_BASE_SP,          KP_BASE_BP,          KP_BASE_DI,
  KP_BASE_R10,  KP_BASE_R13, KP_BASE_FRAME, KP_BASE_SP_INDIRECT, KP_BASE_BP_INDIRECT,
};

static const KpKernelRuleKind kinds_4_14[4] = { KP_RULE_CALL, KP_RULE_REGS, KP_RULE_IRET };
static const KpKernelRuleKind kinds_6_4[8] = {
  KP_RULE_NONE, KP_RULE_END, KP_RULE_CALL, KP_RULE_REGS, KP_RULE_IRET,
};

static Entry
entry_at (GBytes *entries, gsize index)
{
  Entry entry;

  memcpy (&entry, (const Entry *) g_bytes_get_data (entries, NULL) + index, sizeof entry);
  return (Entry){ GINT16_FROM_LE (entry.sp_offset), GINT16_FROM_LE (entry.bp_offset),
                  GUINT16_FROM_LE (entry.flags) };
}

static KpKernelRule
decode (Entry entry, KpOrcFormat format)
{
  const KpKernelBase *bases = format == KP_ORC_FORMAT_7_1 ? bases_7_1 : bases_4_14;
  const gboolean bit_10 = (entry.flags & 1 << 10) != 0, bit_11 = (entry.flags & 1 << 11) != 0;
  KpKernelRule rule = {
    .base = bases[entry.flags & 0xf],
    .offset = entry.sp_offset,
    .bp_base = bases[entry.flags >> 4 & 0xf],
    .bp_offset = entry.bp_offset,
  };

  if (format >= KP_ORC_FORMAT_6_4)
    rule.kind = kinds_6_4[entry.flags >> 8 & 7];
  else if (rule.base != KP_BASE_NONE)
    rule.kind = kinds_4_14[entry.flags >> 8 & 3];
  else if (format == KP_ORC_FORMAT_6_3 ? bit_11 : bit_10)
    rule.kind = KP_RULE_END;

  if (format == KP_ORC_FORMAT_4_14)
    rule.is_signal = rule.kind == KP_RULE_REGS || rule.kind == KP_RULE_IRET;
  else
    rule.is_signal = format == KP_ORC_FORMAT_6_3 ? bit_10 : bit_11;
  return rule;
}

/* Even with frame pointers on, every function begins with a rule that counts from RSP. */
static gboolean
fits (GBytes *entries, KpOrcFormat format)
{
  const gsize n_entries = g_bytes_get_size (entries) / sizeof (Entry);
  gsize n_ordinary = 0;

  for (gsize i = 0; i < n_entries; i++) {
    const KpKernelRule rule = decode (entry_at (entries, i), format);

    n_ordinary += rule.kind == KP_RULE_CALL && rule.base == KP_BASE_SP;
  }
  return n_ordinary > n_entries / 4;
}

/* Only 6.3 uses bit 11, to end stacks; the format before it has nothing there. */
static gboolean
uses_bit_11 (GBytes *entries)
{
  for (gsize i = 0; i < g_bytes_get_size (entries) / sizeof (Entry); i++)
    if (entry_at (entries, i).flags & 1 << 11)
      return TRUE;
  return FALSE;
}

gboolean
kp_orc_detect_format (GBytes *entries, KpOrcFormat *format)
{
  if (fits (entries, KP_ORC_FORMAT_6_4))
    *format = KP_ORC_FORMAT_6_4;
  else if (fits (entries, KP_ORC_FORMAT_7_1))
    *format = KP_ORC_FORMAT_7_1;
  else if (fits (entries, KP_ORC_FORMAT_4_14))
    *format = uses_bit_11 (entries) ? KP_ORC_FORMAT_6_3 : KP_ORC_FORMAT_4_14;
  else
    return FALSE;
  return TRUE;
}

KpOrcTable *
kp_orc_table_new (KpOrcFormat format, guint64 ips_gva, GBytes *ips, GBytes *entries)
{
  KpOrcTable *self = g_new0 (KpOrcTable, 1);

  self->format = format;
  self->ips_gva = ips_gva;
  self->ips = g_bytes_ref (ips);
  self->entries = g_bytes_ref (entries);
  self->n_entries =
      MIN (g_bytes_get_size (ips) / KP_ORC_IP_SIZE, g_bytes_get_size (entries) / sizeof (Entry));
  return self;
}

void
kp_orc_table_free (KpOrcTable *self)
{
  if (self == NULL)
    return;
  g_bytes_unref (self->ips);
  g_bytes_unref (self->entries);
  g_free (self);
}

/* An element holds the distance from itself to the code. */
static guint64
code_gva_at (gconstpointer table, gsize index)
{
  const KpOrcTable *self = table;
  const gsize offset = index * KP_ORC_IP_SIZE;
  gint32 distance;

  memcpy (&distance, (const guint8 *) g_bytes_get_data (self->ips, NULL) + offset, sizeof distance);
  return self->ips_gva + offset + (guint64) (gint64) GINT32_FROM_LE (distance);
}

KpKernelRule
kp_orc_table_lookup (const KpOrcTable *self, guint64 gva)
{
  const gsize count = kp_count_up_to (self, self->n_entries, code_gva_at, gva);

  if (count == 0)
    return (KpKernelRule){ .kind = KP_RULE_NONE };
  return decode (entry_at (self->entries, count - 1), self->format);
}
