/* The header, the segments and the bytes of a partly resident ELF file. Addresses are as in
 * binary.h. */
#pragma once

#include "kvm/reader/program/binary.h"

#define KP_PAGED_ELF_MAX_SEGMENTS 32
#define KP_PAGED_ELF_MAX_NAME_LENGTH 4000

typedef struct {
  guint64 address;
  guint64 offset;
  guint64 size; /* Of the part that is in the file. */
  guint32 flags;
} KpSegment;

typedef struct {
  KpGetPage get_page;
  gpointer data;
  guint64 size;
  gboolean has_header;
  Elf64_Ehdr header;
  KpSegment segments[KP_PAGED_ELF_MAX_SEGMENTS]; /* The loaded ones: ascending, with no overlap. */
  guint n_segments;
  KpSegment dynamic; /* These two are empty if it has none. */
  KpSegment unwind_index;
  char *build_id;
  gboolean is_go;
} KpPagedElf;

KpPagedElf *kp_paged_elf_new (KpGetPage get_page, gpointer data, guint64 size);
void kp_paged_elf_free (KpPagedElf *self);

/* Returns: (nullable): the segment that holds @address, if it has all of @flags, such as PF_X. */
const KpSegment *kp_paged_elf_find_segment (const KpPagedElf *self, guint64 address, guint32 flags);

/* Returns: the rest of the segment from @address on; empty if none holds it. */
KpSegment kp_paged_elf_locate (const KpPagedElf *self, guint64 address);

/* Returns: how many bytes from @address on, up to @size, are in its segment and in memory. */
gsize kp_paged_elf_read_some (const KpPagedElf *self, guint64 address, void *buffer, gsize size);

/* These fail unless every byte is there. */
gboolean kp_paged_elf_read (const KpPagedElf *self, guint64 address, void *buffer, gsize size);
gboolean kp_paged_elf_read_file (const KpPagedElf *self, guint64 offset, void *buffer, gsize size);

/* Returns: (transfer full) (nullable): the string at @index of the table @strings, if all of it is
 * in memory and it is neither empty nor too long. */
char *kp_paged_elf_read_name (const KpPagedElf *self, const KpSegment *strings, guint64 index);
