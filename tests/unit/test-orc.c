#include "src/unwind/orc.h"

#define IPS_GVA 0xffffffff82000000
#define CODE_GVA 0xffffffff81000000
#define CODE_STEP 16

/* The same five rules as each release's objtool writes them. */
typedef struct {
  const char *name;
  KpOrcFormat format;
  guint16 call_from_sp;
  guint16 call_from_bp; /* With RBP saved in the frame. */
  guint16 interrupt;
  guint16 end;
  guint16 undefined;
} Encoding;

static const Encoding encodings[] = {
  { "4.14", KP_ORC_FORMAT_4_14, 0x005, 0x014, 0x105, 0x400, 0 },
  { "6.3", KP_ORC_FORMAT_6_3, 0x005, 0x014, 0x505, 0x800, 0 },
  { "6.4", KP_ORC_FORMAT_6_4, 0x205, 0x214, 0xb05, 0x100, 0 },
  { "7.1", KP_ORC_FORMAT_7_1, 0x203, 0x284, 0xb03, 0x100, 0 },
};

static KpKernelRule
rule_at (const KpOrcTable *table, guint index)
{
  return kp_orc_table_lookup (table, CODE_GVA + (guint64) index * CODE_STEP + CODE_STEP - 1);
}

static void
test_format (gconstpointer data)
{
  const Encoding *encoding = data;
  const guint16 entries[][3] = {
    { 8, 0, encoding->call_from_sp }, { 16, (guint16) -16, encoding->call_from_bp },
    { 0, 0, encoding->interrupt },    { 0, 0, encoding->end },
    { 0, 0, encoding->undefined },    { 40, 0, encoding->call_from_sp },
  };
  gint32 ips[G_N_ELEMENTS (entries)];
  g_autoptr (GBytes) entry_bytes = g_bytes_new (entries, sizeof entries);
  g_autoptr (GBytes) ip_bytes = NULL;
  g_autoptr (KpOrcTable) table = NULL;
  KpOrcFormat format;

  for (gsize i = 0; i < G_N_ELEMENTS (ips); i++)
    ips[i] = (gint32) (CODE_GVA + i * CODE_STEP - (IPS_GVA + i * sizeof *ips));
  ip_bytes = g_bytes_new (ips, sizeof ips);
  g_assert_true (kp_orc_detect_format (entry_bytes, &format));
  g_assert_cmpint (format, ==, encoding->format);
  table = kp_orc_table_new (format, IPS_GVA, ip_bytes, entry_bytes);

  g_assert_cmpint (kp_orc_table_lookup (table, CODE_GVA - 1).kind, ==, KP_RULE_NONE);
  g_assert_cmpint (kp_orc_table_lookup (table, CODE_GVA).offset, ==, 8);
  g_assert_cmpint (rule_at (table, 0).kind, ==, KP_RULE_CALL);
  g_assert_cmpint (rule_at (table, 0).base, ==, KP_BASE_SP);
  g_assert_false (rule_at (table, 0).is_signal);
  g_assert_cmpint (rule_at (table, 1).base, ==, KP_BASE_BP);
  g_assert_cmpint (rule_at (table, 1).bp_base, ==, KP_BASE_FRAME);
  g_assert_cmpint (rule_at (table, 1).bp_offset, ==, -16);
  g_assert_cmpint (rule_at (table, 2).kind, ==, KP_RULE_REGS);
  g_assert_true (rule_at (table, 2).is_signal);
  g_assert_cmpint (rule_at (table, 3).kind, ==, KP_RULE_END);
  g_assert_cmpint (rule_at (table, 4).kind, ==, KP_RULE_NONE);
  g_assert_cmpint (rule_at (table, 5).offset, ==, 40);
}

static void
test_zeros_are_no_table (void)
{
  static const guint8 zeros[10 * KP_ORC_ENTRY_SIZE];
  g_autoptr (GBytes) entries = g_bytes_new_static (zeros, sizeof zeros);
  KpOrcFormat format;

  g_assert_false (kp_orc_detect_format (entries, &format));
}

static void
test_tables_of_unequal_length (void)
{
  static const gint32 ips[64];
  static const guint16 entry[] = { 8, 0, 0x205 };
  g_autoptr (GBytes) ip_bytes = g_bytes_new (ips, sizeof ips);
  g_autoptr (GBytes) entry_bytes = g_bytes_new (entry, sizeof entry);
  g_autoptr (KpOrcTable) table =
      kp_orc_table_new (KP_ORC_FORMAT_6_4, IPS_GVA, ip_bytes, entry_bytes);

  g_assert_cmpint (kp_orc_table_lookup (table, G_MAXUINT64).offset, ==, 8);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (encodings); i++) {
    g_autofree char *path = g_strconcat ("/orc/format/", encodings[i].name, NULL);

    g_test_add_data_func (path, &encodings[i], test_format);
  }
  g_test_add_func ("/orc/zeros-are-no-table", test_zeros_are_no_table);
  g_test_add_func ("/orc/tables-of-unequal-length", test_tables_of_unequal_length);
  return g_test_run ();
}
