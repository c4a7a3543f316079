/* A file of the PE format, as Windows or UEFI firmware has loaded it into a guest's memory. A place
 * in it is an RVA, which counts from its header. Any page but the header's may be missing. */
#pragma once

#include "kvm/reader/x86/memory.h"

#define KP_PE_MAGIC 0x5a4d /* "MZ" */

typedef struct {
  guint32 rva;
  guint32 size;
} KpPeRange;

/* The table of a module's exports, from its name on. */
typedef struct {
  guint32 name_rva;
  guint32 first_ordinal;
  guint32 n_addresses;
  guint32 n_names;
  guint32 addresses_rva;
  guint32 names_rva;
  guint32 indexes_rva; /* For each name, its place among the addresses. */
} KpPeExports;

typedef struct {
  KpMemory *memory; /* Borrowed, with the page tables that map the module. */
  guint64 base_gva;
  guint32 size;
  guint32 timestamp;
  gboolean is_64_bit;
  gboolean is_library;
  KpPeRange sections;
  KpPeRange exports;
  KpPeRange unwind_table;
  KpPeRange debug_entries;
} KpPeModule;

/* Fails unless a header lies at @base_gva. */
gboolean kp_pe_module_open (KpPeModule *self, KpMemory *memory, guint64 base_gva);

/* Fails if the bytes are missing, or lie outside the module. */
gboolean kp_pe_module_read (const KpPeModule *self, guint64 rva, void *buffer, gsize size);

/* Returns: (transfer full) (nullable): NULL also if it is empty, too long or not plain ASCII. */
char *kp_pe_module_read_text (const KpPeModule *self, guint32 rva);

gboolean kp_pe_module_read_exports (const KpPeModule *self, KpPeExports *exports);

/* Fails unless @gva lies in a section of code. */
gboolean kp_pe_module_find_code (const KpPeModule *self, guint64 gva, KpPeRange *section);

/* Returns: (transfer full) (nullable): the file's name, as its exports give it; or else that of its
 * debug file, with no extension. Most drivers and programs export nothing. */
char *kp_pe_module_read_name (const KpPeModule *self);
