#include "tests/unit/script.h"

#include "src/analysis/identities.h"
#include "src/profile/facts.h"
#include "src/profile/load.h"

Script
script_new (void)
{
  static const char *const facts[][2] = {
    { KP_FACT_WAITS, "timed" }, { KP_FACT_EXITS, "counted" }, { KP_FACT_IO, "timed" },
    { "disk.0.name", "vda" },   { "disk.0.timed", "yes" },
  };
  GByteArray *file = g_byte_array_new ();
  Script self = { file, kp_recording_new (kp_sink_for_bytes (file)) };

  for (gsize i = 0; i < G_N_ELEMENTS (facts); i++)
    FEED (&self, KP_INPUT_FACT, .texts = { facts[i][0], facts[i][1] });
  FEED (&self, KP_INPUT_THREAD, .tid = VCPU, .texts = { "CPU 0/KVM" },
        KP_ROW ((KpThreadRow){ 1, KP_ROLE_VCPU }));
  FEED (&self, KP_INPUT_THREAD, .tid = WORKER, .texts = { "worker" },
        KP_ROW ((KpThreadRow){ 2, KP_ROLE_WORKER }));
  return self;
}

void
script_clear (Script *self)
{
  kp_selection_free (self->selection);
  kp_profile_free (self->profile);
  kp_recording_free (self->recording);
  g_byte_array_unref (self->file);
}

const KpSelection *
script_select (Script *self, guint64 from_ns, guint64 to_ns)
{
  g_autoptr (GBytes) bytes = g_bytes_new (self->file->data, self->file->len);
  g_autoptr (GError) error = NULL;

  kp_selection_free (self->selection);
  kp_profile_free (self->profile);
  self->profile = kp_profile_load (bytes, &error);
  g_assert_no_error (error);
  g_assert_false (kp_profile_has_gap (self->profile, "file-damaged"));
  self->selection =
      kp_selection_new (self->profile, &(KpFilter){ .from_ns = from_ns, to_ns }, &error);
  g_assert_no_error (error);
  return self->selection;
}

KpHistogram
script_sum_tallies (const Script *self, const char *name, const char *label)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (self->selection, name);
  KpHistogram sum = { 0 };

  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = totals->pdata[i];

    if (label == NULL || g_str_equal (total->key.label, label))
      kp_histogram_merge (&sum, &total->total);
  }
  return sum;
}

KpStackTotal
script_sum_stacks (const Script *self, KpEventKind kind, const char *leaf)
{
  const GPtrArray *totals = kp_selection_get_stacks (self->selection, kind);
  KpStackTotal sum = { 0 };

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    const guint depth =
        kp_functions_unfold (kp_selection_get_functions (self->selection), total->stack, path);

    if (leaf == NULL || (depth > 0 && g_str_equal (path[depth - 1]->label, leaf))) {
      sum.count += total->count;
      sum.weight_ns += total->weight_ns;
    }
  }
  return sum;
}

void
script_assert_identities (const Script *self)
{
  g_auto (GStrv) broken = kp_identities_check (self->selection);

  g_assert_cmpstr (broken[0], ==, NULL);
}
