#include "host/collect/bpf-map.h"

#include <errno.h>

#include "src/base/error.h"

#define BATCH_SIZE 64 /* Far above any hash bucket's length, which a batch must hold. */

void
kp_bpf_map_foreach (const struct bpf_map *map, KpMapFunc func, gpointer data)
{
  const gsize key_size = bpf_map__key_size (map);
  const gsize value_size = bpf_map__value_size (map);
  g_autofree guint8 *keys = g_malloc_n (BATCH_SIZE, key_size);
  g_autofree guint8 *values = g_malloc_n (BATCH_SIZE, value_size);
  guint32 position = 0;
  int result = 0;

  while (result == 0) {
    guint32 count = BATCH_SIZE;

    /* The last batch comes with ENOENT. */
    result =
        bpf_map_lookup_batch (bpf_map__fd (map), &position, &position, keys, values, &count, NULL);
    for (guint32 i = 0; i < count && (result == 0 || result == -ENOENT); i++)
      func (data, keys + i * key_size, values + i * value_size);
  }
}

void
kp_bpf_map_delete (const struct bpf_map *map, const void *key)
{
  bpf_map_delete_elem (bpf_map__fd (map), key);
}

gboolean
kp_bpf_map_connect_output (gpointer map, int cpu, int event_fd, GError **error)
{
  return bpf_map_update_elem (bpf_map__fd (map), &cpu, &event_fd, BPF_ANY) == 0 ||
         kp_fail_errno (error, "BPF can't write to CPU %d's buffer", cpu);
}
