#include "tests/unit/fake-pe.h"

#include <string.h>

#define RVA(page) ((guint32) ((page) *KP_PAGE_SIZE))
#define PUT(self, rva, ...)                                                                        \
  put (self, rva, (const guint32[]){ __VA_ARGS__ }, sizeof ((const guint32[]){ __VA_ARGS__ }))
#define PUT_TEXT(self, rva, text) put (self, rva, text, strlen (text))

#define FILE_HEADER 0x80
#define OPTIONAL_HEADER (FILE_HEADER + 24)
#define DIRECTORY(index) (OPTIONAL_HEADER + 112 + 8 * (index))

/* The parts of the page of exports. */
#define EXPORT_PART(index) (RVA (FAKE_PE_EXPORTS) + 512 * (index))
enum {
  MODULE_NAME = 1,
  ADDRESSES,
  NAME_POINTERS,
  INDEXES,
  NAMES,
};

static void
put (FakePe *self, guint32 rva, const void *bytes, gsize size)
{
  memcpy ((guint8 *) self + offsetof (FakePe, pages) + rva, bytes, size);
}

static void
map_pages (FakePe *self)
{
  const guint64 first = offsetof (FakePe, tables) | KP_PTE_PRESENT;

  self->top_tables[0][FAKE_PE_KERNEL_GVA >> 39 & 511] = first;
  self->top_tables[0][G_N_ELEMENTS (*self->tables) - 1] =
      offsetof (FakePe, top_tables) | KP_PTE_PRESENT;
  self->top_tables[0][FAKE_PE_USER_GVA >> 39] = first | 1ull << 63;
  self->top_tables[1][FAKE_PE_USER_GVA >> 39] = first;
  self->tables[0][0] = first + KP_PAGE_SIZE;
  self->tables[1][0] = first + 2 * KP_PAGE_SIZE;
  for (guint page = 0; page < FAKE_PE_N_PAGES; page++)
    self->tables[2][page] = (offsetof (FakePe, pages) + RVA (page)) | KP_PTE_PRESENT;
}

static void
write_headers (FakePe *self, guint n_entries, guint n_exports)
{
  PUT_TEXT (self, 0, "MZ");
  PUT (self, 0x3c, FILE_HEADER);
  PUT (self, FILE_HEADER, 0x4550, 0x18664, 0x12345678, 0, 0, 240, 0x20b);
  PUT (self, OPTIONAL_HEADER + 56, RVA (FAKE_PE_N_PAGES));
  PUT (self, DIRECTORY (0) - 4, 16, RVA (FAKE_PE_EXPORTS), KP_PAGE_SIZE);
  PUT (self, DIRECTORY (3), RVA (FAKE_PE_UNWIND_TABLE), 12 * n_entries);
  PUT (self, DIRECTORY (6), RVA (FAKE_PE_DEBUG), 28);
  PUT (self, DIRECTORY (16), 0, 0, KP_PAGE_SIZE, RVA (FAKE_PE_CODE), 0, 0, 0, 0, 0, 0x60000020);

  PUT (self, RVA (FAKE_PE_DEBUG) + 12, 2, 64, RVA (FAKE_PE_DEBUG) + 64);
  PUT_TEXT (self, RVA (FAKE_PE_DEBUG) + 64, "RSDS--------------------C:\\a.b\\fake.pdb");

  PUT (self, RVA (FAKE_PE_EXPORTS) + 12, EXPORT_PART (MODULE_NAME), 1, FAKE_PE_N_FUNCTIONS,
       n_exports, EXPORT_PART (ADDRESSES), EXPORT_PART (NAME_POINTERS), EXPORT_PART (INDEXES));
  PUT_TEXT (self, EXPORT_PART (MODULE_NAME), "fake.sys");
}

static void
add_export (FakePe *self, guint index, guint32 n_exports)
{
  FakePeFunction *function = &self->functions[index];
  const guint32 name_rva = EXPORT_PART (NAMES) + index * sizeof function->name;

  g_snprintf (function->name, sizeof function->name, "f%u", index);
  PUT_TEXT (self, name_rva, function->name);
  PUT (self, EXPORT_PART (ADDRESSES) + 4 * index, function->rva);
  PUT (self, EXPORT_PART (NAME_POINTERS) + 4 * n_exports, name_rva);
  PUT (self, EXPORT_PART (INDEXES) + 2 * n_exports, index);
}

/* @parent: (nullable): the function of which this is a piece. */
static void
add_entry (FakePe *self, FakePeFunction *function, const FakePeFunction *parent, guint n_entries)
{
  const guint32 codes_rva = RVA (FAKE_PE_UNWIND_CODES) + 32 * (n_entries + 1);

  PUT (self, RVA (FAKE_PE_UNWIND_TABLE) + 12 * n_entries, function->rva,
       function->rva + FAKE_PE_INSTRUCTION_SIZE * function->n_instructions + 1, codes_rva);
  if (parent == NULL)
    return;
  PUT (self, codes_rva, 0x10021, 0, parent->rva, parent->rva + 1, RVA (FAKE_PE_UNWIND_CODES));
  function->start_rva = parent->rva;
  g_strlcpy (function->name, parent->name, sizeof function->name);
}

FakePe *
fake_pe_new (GRand *random)
{
  FakePe *self = g_new0 (FakePe, 1);
  const FakePeFunction *parent = NULL;
  guint32 rva = RVA (FAKE_PE_CODE);
  guint n_entries = 0, n_exports = 0;

  memset (self->pages[FAKE_PE_CODE], 0xcc, KP_PAGE_SIZE);
  for (guint i = 0; i < FAKE_PE_N_FUNCTIONS; i++) {
    FakePeFunction *function = &self->functions[i];
    const gboolean is_piece = parent != NULL && g_rand_int_range (random, 0, 4) == 0;

    *function = (FakePeFunction){ rva, g_rand_int_range (random, 1, 20), rva };
    for (guint j = 0; j < function->n_instructions; j++, rva += FAKE_PE_INSTRUCTION_SIZE)
      PUT_TEXT (self, rva, "\x48\xff\xc0"); /* inc rax */
    PUT_TEXT (self, rva, "\xc3");
    rva += g_rand_int_range (random, 1, 4);

    if (!is_piece && g_rand_boolean (random))
      add_export (self, i, n_exports++);
    if (is_piece || g_rand_boolean (random)) {
      add_entry (self, function, is_piece ? parent : NULL, n_entries++);
      parent = is_piece ? parent : function;
    }
  }
  write_headers (self, n_entries, n_exports);
  map_pages (self);
  return self;
}

static gboolean
read_bytes (gpointer self, guint64 gpa, void *buffer, gsize size)
{
  const guint64 end_gpa = offsetof (FakePe, functions);
  const gsize n_present = MIN (size, end_gpa - MIN (gpa, end_gpa));

  memset (buffer, 0, size);
  memcpy (buffer, (const guint8 *) self + MIN (gpa, end_gpa), n_present);
  return n_present == size;
}

static void
gather (gpointer self, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes, guint8 *are_whole)
{
  for (guint i = 0; i < n_pieces; bytes += pieces[i++].size)
    are_whole[i] = read_bytes (self, pieces[i].gpa, bytes, pieces[i].size);
}

KpMachine
fake_pe_get_machine (FakePe *self)
{
  return (KpMachine){ read_bytes, .data = self, gather };
}

char *
fake_pe_describe (KpOtherStacker *stacker, KpContext context, guint64 gva)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  GString *text = g_string_new (NULL);

  kp_other_stacker_build (stacker, context, &gva, TRUE, frames);
  for (guint i = 0; i < frames->len; i++) {
    const KpFrame *frame = &g_array_index (frames, KpFrame, i);
    const char *path = frame->mapping.path != NULL ? frame->mapping.path : "";

    if (frame->kind == KP_FRAME_PROCESS)
      g_string_append_printf (text, "%s(%s) ", frame->name, path);
    else if (frame->kind == KP_FRAME_CODE)
      g_string_append_printf (text, "%s!%s+%" G_GINT64_MODIFIER "x", path,
                              frame->name != NULL ? frame->name : "", frame->function_offset);
  }
  return g_string_free (text, FALSE);
}
