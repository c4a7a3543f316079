/* A guest's memory as the reader sees it: by physical address, or through the kernel's page
 * tables. Small reads are cached by the page, until kp_memory_forget(). */
#pragma once

#include "kvm/reader/machine.h"

typedef struct _KpMemory KpMemory;

KpMemory *kp_memory_new (const KpMachine *machine);

/* Returns: one with a cache and an allowance of its own. It leaves page tables to @other, which
 * must outlive it, and so doesn't forget those. */
KpMemory *kp_memory_new_beside (KpMemory *other);

/* Returns: one that passes each read on to @machine as it is, for a kernel that has been found. */
KpMemory *kp_memory_new_uncached (const KpMachine *machine, const KpGuestLayout *layout);

void kp_memory_free (KpMemory *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpMemory, kp_memory_free)

/* Lets @size more bytes be fetched; after that, every read fails. At first there is no limit. */
void kp_memory_set_allowance (KpMemory *self, guint64 size);
gboolean kp_memory_is_exhausted (const KpMemory *self);

void kp_memory_forget (KpMemory *self);

/* Finds the RAM at or above @gpa. */
gboolean kp_memory_find_range (KpMemory *self, guint64 gpa, guint64 *start_gpa, guint64 *end_gpa);

/* Fetches exactly these bytes, as they are now. Holes read as zeros.
 * Returns: whether there were none. */
gboolean kp_memory_fetch (KpMemory *self, guint64 gpa, void *buffer, gsize size);

gboolean kp_memory_read_physical (KpMemory *self, guint64 gpa, void *buffer, gsize size);

/* Chooses the page tables for all that follows. */
void kp_memory_set_paging (KpMemory *self, KpPaging paging);
KpPaging kp_memory_get_paging (const KpMemory *self);

gboolean kp_memory_translate (KpMemory *self, guint64 gva, guint64 *gpa);
gboolean kp_memory_read (KpMemory *self, guint64 gva, void *buffer, gsize size);

/* The same, through the page tables of a process, which lie at @table_gva. */
gboolean kp_memory_read_through (KpMemory *self, guint64 table_gva, guint64 gva, void *buffer,
                                 gsize size);

/* Returns: the little-endian number of @size bytes, at most 8, at @gva; or 0. */
guint64 kp_memory_read_number (KpMemory *self, guint64 gva, gsize size);

/* Returns: the word at @gva as it is now, for a variable that is being watched; or 0. */
guint64 kp_memory_poll_word (KpMemory *self, guint64 gva);

/* Returns: (transfer full) (nullable): NULL also if @size passes @max_size. */
GBytes *kp_memory_read_bytes (KpMemory *self, guint64 gva, guint64 size, gsize max_size);

/* Returns: (transfer full) (nullable): the text at @gva, cut at @max_length. */
char *kp_memory_read_string (KpMemory *self, guint64 gva, gsize max_length);
