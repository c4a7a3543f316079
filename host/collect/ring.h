/* One CPU's buffer, which all of that CPU's events write to, so that its records keep their order.
 */
#pragma once

#include "src/base/cursor.h"

typedef struct _KpRing KpRing;

/* @record is valid during the call. */
typedef void (*KpRingFunc) (gpointer data, KpCursor record);

/* @size: a power of two, which is halved for as long as the kernel refuses to lock that much. */
KpRing *kp_ring_new (int cpu, gsize size, GError **error);
void kp_ring_free (KpRing *self);

int kp_ring_get_cpu (const KpRing *self);
gsize kp_ring_get_size (const KpRing *self);

/* Returns: (transfer none): readable when the ring is a quarter full. */
int kp_ring_get_fd (const KpRing *self);

/* Returns: FALSE if it met a broken record, and dropped the rest. */
gboolean kp_ring_drain (KpRing *self, KpRingFunc func, gpointer data);
