#include "src/report/html-tallies.h"

#include "src/analysis/disks.h"
#include "src/analysis/exits.h"
#include "src/arch/exit-meanings.h"
#include "src/profile/tallies.h"
#include "src/report/html-table.h"

typedef struct {
  KpTallyKey key;
  const KpThread *thread; /* (nullable) */
  guint number;
} Key;

struct _KpPageTallies {
  const KpSelection *selection;
  GPtrArray *keys;
  GHashTable *known_keys;
  KpPageTable tallies;
  KpPageTable buckets;
};

KpPageTallies *
kp_page_tallies_new (void)
{
  KpPageTallies *self = g_new (KpPageTallies, 1);

  *self = (KpPageTallies){ NULL, g_ptr_array_new_with_free_func (g_free),
                           g_hash_table_new (kp_tally_key_hash, kp_tally_keys_equal),
                           kp_page_table_new (7), kp_page_table_new (1) };
  return self;
}

void
kp_page_tallies_free (KpPageTallies *self)
{
  if (self == NULL)
    return;
  kp_page_table_clear (&self->buckets);
  kp_page_table_clear (&self->tallies);
  g_hash_table_unref (self->known_keys);
  g_ptr_array_unref (self->keys);
  g_free (self);
}

static void
add_tally (gpointer data, const KpTally *tally, const KpThread *thread)
{
  KpPageTallies *self = data;
  Key *key = g_hash_table_lookup (self->known_keys, &tally->key);

  if (key == NULL) {
    key = g_memdup2 (&(Key){ tally->key, thread, self->keys->len }, sizeof *key);
    g_ptr_array_add (self->keys, key);
    g_hash_table_add (self->known_keys, key);
  }
  kp_page_table_add_row (&self->tallies,
                         KP_PAGE_ROW (key->number,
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
    KP_TALLY_BUDGET,          KP_TALLY_EXIT,
    KP_TALLY_DISK_TIME,       KP_TALLY_DISK_SIZE,
    KP_TALLY_DISK_GUEST_TIME, KP_TALLY_DISK_GUEST_SIZE,
    KP_TALLY_DISK_QEMU_TIME,  KP_TALLY_DISK_QEMU_SIZE,
    KP_TALLY_GUEST_COUNTER,   KP_TALLY_GUEST_THROTTLED,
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
kp_page_tallies_add_keys (const KpPageTallies *self, GHashTable *thread_numbers, JsonBuilder *json)
{
  kp_json_begin_array (json, "tally_keys");
  for (guint i = 0; i < self->keys->len; i++) {
    const Key *key = self->keys->pdata[i];

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", key->key.name);
    kp_json_add_text (json, "label", key->key.label);
    kp_json_add_measure (json, "thread", key->thread != NULL,
                         GPOINTER_TO_UINT (g_hash_table_lookup (thread_numbers, key->thread)));
    if (kp_tally_is_exit_place (key->key.name)) {
      g_autofree char *place = describe_place (self, &key->key);

      kp_json_add_text (json, "place", place);
    } else if (g_str_has_prefix (key->key.name, "disk.") && key->key.code < KP_N_DISK_OPS) {
      kp_json_add_text (json, "operation", kp_disk_op_name (key->key.code));
    }
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

void
kp_page_tallies_encode (const KpPageTallies *self, GByteArray *out)
{
  kp_page_table_encode (&self->tallies, out);
  kp_page_table_encode (&self->buckets, out);
}
