/* Reads a whole BPF hash map while its programs go on changing it. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <glib.h>

/* The function may delete its own key. */
typedef void (*KpMapFunc) (gpointer data, const void *key, const void *value);

void kp_bpf_map_foreach (const struct bpf_map *map, KpMapFunc func, gpointer data);
void kp_bpf_map_delete (const struct bpf_map *map, const void *key);

/* A KpConnectOutput, for @map, an array of perf events. */
gboolean kp_bpf_map_connect_output (gpointer map, int cpu, int event_fd, GError **error);
