#include "tests/vm/grader/dump.h"

#include "src/base/encode.h"

#define LOWEST_MAPPED_GVA 0x10000
#define USER_ADDRESS_BITS 47

typedef struct {
  const KpProgramWalker *walker;
  GHashTable *seen_pages;
  GByteArray *bytes;
} PageList;

static void
list_page (PageList *self, guint64 gva)
{
  const guint64 page_gva = gva - gva % DUMP_PAGE_SIZE;
  KpMapped mapped;

  if (gva < LOWEST_MAPPED_GVA || gva >> USER_ADDRESS_BITS != 0 ||
      !g_hash_table_add (self->seen_pages, GSIZE_TO_POINTER (page_gva)))
    return;
  mapped = self->walker->find_mapped (self->walker->data, page_gva);
  if (mapped.kind == KP_MAPPED_NO_CODE)
    return;
  kp_encode_varints (self->bytes, (guint64[]){ page_gva, mapped.kind, mapped.file_offset }, 3);
  kp_encode_string (self->bytes,
                    mapped.kind == KP_MAPPED_FILE ? kp_sites_get_path (mapped.sites) : NULL);
}

/* A return address stands for the call before it, which may lie in the page below. */
static void
list_pages (PageList *self, const guint64 *words, gsize n_words)
{
  for (gsize i = 0; i < n_words; i++) {
    list_page (self, words[i]);
    if (words[i] % DUMP_PAGE_SIZE == 0)
      list_page (self, words[i] - 1);
  }
}

static void
encode_slice (GByteArray *out, const void *data, gsize size)
{
  kp_encode_varint (out, size);
  g_byte_array_append (out, data, size);
}

/* Appends each piece of the program's stack after its address, and then a 0. */
static void
encode_stack (const KpSnapshot *snapshot, PageList *pages, GByteArray *out)
{
  for (guint i = 0; i < snapshot->n_pieces; i++) {
    const KpCursor *bytes = &snapshot->pieces[i].bytes;
    guint64 words[KP_SNAPSHOT_PIECE_SIZE / sizeof (guint64)];

    if (snapshot->pieces[i].gva >= KP_USER_END_GVA)
      continue;
    kp_encode_varint (out, snapshot->pieces[i].gva);
    encode_slice (out, bytes->data, bytes->size);
    g_assert_cmpuint (bytes->size, <=, sizeof words);
    list_pages (pages, memcpy (words, bytes->data, bytes->size), bytes->size / sizeof *words);
  }
  kp_encode_varint (out, 0);
}

void
dump_encode (const KpSnapshot *snapshot, const KpProgramWalker *walker, const KpKernelRegs *regs,
             const KpProgramStack *stack, GByteArray *out)
{
  g_autoptr (GHashTable) seen_pages = g_hash_table_new (NULL, NULL);
  g_autoptr (GByteArray) listed = g_byte_array_new ();
  PageList pages = { walker, seen_pages, listed };

  g_byte_array_append (out, (const guint8 *) regs, sizeof *regs);
  encode_stack (snapshot, &pages, out);

  kp_encode_varints (out, (guint64[]){ stack->end, stack->n_frames }, 2);
  for (guint i = 0; i < stack->n_frames; i++) {
    kp_frame_encode (&stack->frames[i].frame, out);
    list_page (&pages, stack->frames[i].gva);
  }

  list_pages (&pages, &regs->ip, 1);
  list_pages (&pages, regs->values, G_N_ELEMENTS (regs->values));
  encode_slice (out, listed->data, listed->len);
}

static gboolean
decode_slice (KpCursor *bytes, KpCursor *slice)
{
  guint64 size;

  return kp_cursor_read_varint (bytes, &size, NULL) &&
         kp_cursor_read_slice (bytes, size, slice, NULL);
}

static gboolean
decode_stack (Dump *self, KpCursor *bytes)
{
  KpStackCopy piece;

  while (kp_cursor_read_varint (bytes, &piece.sp, NULL)) {
    if (piece.sp == 0)
      return TRUE;
    if (!decode_slice (bytes, &piece.bytes))
      break;
    g_array_append_val (self->stack, piece);
  }
  return FALSE;
}

static gboolean
decode_frames (Dump *self, KpCursor *bytes)
{
  guint64 end, n_frames;
  KpFrame frame;

  if (!kp_cursor_read_varint (bytes, &end, NULL) || !kp_cursor_read_varint (bytes, &n_frames, NULL))
    return FALSE;
  self->end = end;
  while (self->frames->len < n_frames && kp_frame_decode (&frame, bytes, NULL))
    g_array_append_val (self->frames, frame);
  return self->frames->len == n_frames;
}

static gboolean
decode_pages (Dump *self, KpCursor *bytes)
{
  while (kp_cursor_remaining (bytes) > 0) {
    DumpedPage page;
    guint64 kind;

    if (!kp_cursor_read_varint (bytes, &page.gva, NULL) ||
        !kp_cursor_read_varint (bytes, &kind, NULL) ||
        !kp_cursor_read_varint (bytes, &page.file_offset, NULL) ||
        !kp_cursor_read_string (bytes, &page.path, NULL))
      return FALSE;
    page.kind = kind;
    g_array_append_val (self->pages, page);
  }
  return TRUE;
}

gboolean
dump_decode (Dump *self, KpCursor *bytes)
{
  KpCursor pages;

  *self = (Dump){ .stack = g_array_new (FALSE, FALSE, sizeof (KpStackCopy)),
                  .pages = g_array_new (FALSE, FALSE, sizeof (DumpedPage)),
                  .frames = g_array_new (FALSE, FALSE, sizeof (KpFrame)) };
  return kp_cursor_read_string (bytes, &self->process, NULL) &&
         kp_cursor_read_copy (bytes, &self->regs, sizeof self->regs, NULL) &&
         decode_stack (self, bytes) && decode_frames (self, bytes) &&
         decode_slice (bytes, &pages) && decode_pages (self, &pages);
}

void
dump_clear (Dump *self)
{
  g_clear_pointer (&self->stack, g_array_unref);
  g_clear_pointer (&self->pages, g_array_unref);
  g_clear_pointer (&self->frames, g_array_unref);
}

gboolean
dump_read_word (gpointer dump, guint64 gva, guint64 *word)
{
  const GArray *stack = ((const Dump *) dump)->stack;

  for (guint i = 0; i < stack->len; i++)
    if (kp_stack_copy_read_word (&g_array_index (stack, KpStackCopy, i), gva, word))
      return TRUE;
  return FALSE;
}
