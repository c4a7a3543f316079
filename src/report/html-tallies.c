#include "src/report/html-tallies.h"

#include "src/analysis/disks.h"
#include "src/analysis/exits.h"
#include "src/arch/exit-meanings.h"
#include "src/profile/tallies.h"
#include "src/report/html-table.h"

struct _KpPageTallies {
  const KpSelection *selection;
  GHashTable *thread_numbers;
  GPtrArray *kinds; /* KpTallyKey without their threads, which are far fewer than the keys. */
  GHashTable *kind_numbers;
  GHashTable *key_numbers;
  KpPageTable keys;
  KpPageTable tallies;
  KpPageTable buckets;
};

KpPageTallies *
kp_page_tallies_new (GHashTable *thread_numbers)
{
  KpPageTallies *self = g_new (KpPageTallies, 1);

  *self = (KpPageTallies){
    .thread_numbers = thread_numbers,
    .kinds = g_ptr_array_new_with_free_func (g_free),
    .kind_numbers = g_hash_table_new (kp_tally_key_hash, kp_tally_keys_equal),
    .key_numbers = g_hash_table_new_full (kp_tally_key_hash, kp_tally_keys_equal, g_free, NULL),
    .keys = kp_page_table_new (2),
    .tallies = kp_page_table_new (7),
    .buckets = kp_page_table_new (1),
  };
  return self;
}

void
kp_page_tallies_free (KpPageTallies *self)
{
  if (self == NULL)
    return;
  kp_page_table_clear (&self->buckets);
  kp_page_table_clear (&self->tallies);
  kp_page_table_clear (&self->keys);
  g_hash_table_unref (self->key_numbers);
  g_hash_table_unref (self->kind_numbers);
  g_ptr_array_unref (self->kinds);
  g_free (self);
}

static guint
number_kind (KpPageTallies *self, KpTallyKey kind)
{
  kind.thread_id = 0;
  if (!g_hash_table_contains (self->kind_numbers, &kind)) {
    KpTallyKey *kept = g_memdup2 (&kind, sizeof kind);

    g_hash_table_insert (self->kind_numbers, kept, GUINT_TO_POINTER (self->kinds->len));
    g_ptr_array_add (self->kinds, kept);
  }
  return GPOINTER_TO_UINT (g_hash_table_lookup (self->kind_numbers, &kind));
}

static guint
number_key (KpPageTallies *self, const KpTallyKey *key, const KpThread *thread)
{
  if (!g_hash_table_contains (self->key_numbers, key)) {
    const guint thread_number =
        thread != NULL ? 1 + GPOINTER_TO_UINT (g_hash_table_lookup (self->thread_numbers, thread))
                       : 0;

    g_hash_table_insert (self->key_numbers, g_memdup2 (key, sizeof *key),
                         GUINT_TO_POINTER (self->keys.n_rows));
    kp_page_table_add_row (&self->keys, KP_PAGE_ROW (number_kind (self, *key), thread_number));
  }
  return GPOINTER_TO_UINT (g_hash_table_lookup (self->key_numbers, key));
}

static void
add_tally (gpointer data, const KpTally *tally, const KpThread *thread)
{
  KpPageTallies *self = data;

  kp_page_table_add_row (&self->tallies,
                         KP_PAGE_ROW (number_key (self, &tally->key, thread),
                                      kp_page_table_step_to (&self->tallies, tally->from_ns),
                                      tally->to_ns - tally->from_ns, tally->count, tally->sum,
                                      tally->first_bucket, tally->n_buckets));
  for (guint i = 0; i < tally->n_buckets; i++)
    kp_page_table_add_row (&self->buckets, KP_PAGE_ROW (tally->buckets[i]));
}

void
kp_page_tallies_add (KpPageTallies *self, const KpSelection *selection)
{
  static const char *const names[] = {
    KP_TALLY_BUDGET,
    KP_TALLY_EXIT,
    KP_TALLY_DISK_TIME,
    KP_TALLY_DISK_SIZE,
    KP_TALLY_DISK_GUEST_TIME,
    KP_TALLY_DISK_GUEST_SIZE,
    KP_TALLY_DISK_QEMU_TIME,
    KP_TALLY_DISK_QEMU_SIZE,
    KP_TALLY_GUEST_COUNTER,
    KP_TALLY_GUEST_THROTTLED,
    KP_TALLY_NET,
  };

  self->selection = selection;
  for (gsize i = 0; i < G_N_ELEMENTS (names); i++)
    kp_selection_for_each_tally (selection, names[i], add_tally, self);
  if (kp_exits_have_places (selection))
    kp_selection_for_each_tally (selection, KP_TALLY_EXIT_PLACES, add_tally, self);
}

/* Returns: (transfer full): such as "MSR TSC_DEADLINE in lapic_next_deadline"; or "". */
static char *
describe_place (const KpPageTallies *self, const KpTallyKey *key)
{
  const KpExitPlace place = kp_exit_place_find (self->selection, key);
  g_autofree char *address =
      place.access != NULL ? kp_exit_address_describe (place.access, place.address) : g_strdup ("");

  if (place.function == NULL)
    return g_steal_pointer (&address);
  return g_strchug (g_strdup_printf ("%s in %s", address, place.function->name));
}

void
kp_page_tallies_add_kinds (const KpPageTallies *self, JsonBuilder *json)
{
  kp_json_begin_array (json, "tally_kinds");
  for (guint i = 0; i < self->kinds->len; i++) {
    const KpTallyKey *kind = self->kinds->pdata[i];

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", kind->name);
    kp_json_add_text (json, "label", kind->label);
    if (kp_tally_is_exit_place (kind->name)) {
      g_autofree char *place = describe_place (self, kind);

      kp_json_add_text (json, "place", place);
    } else if (g_str_has_prefix (kind->name, "disk.") && kind->code < KP_N_DISK_OPS) {
      kp_json_add_text (json, "operation", kp_disk_op_name (kind->code));
    } else if (g_str_has_prefix (kind->name, KP_TALLY_NET)) {
      kp_json_add_number (json, "code", kind->code);
    }
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

void
kp_page_tallies_encode (const KpPageTallies *self, GByteArray *out)
{
  kp_page_table_encode (&self->keys, out);
  kp_page_table_encode (&self->tallies, out);
  kp_page_table_encode (&self->buckets, out);
}
