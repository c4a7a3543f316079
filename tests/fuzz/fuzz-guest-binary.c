/* A guest's ELF file, after a word with a bit for each page that is missing. Whatever is found for
 * an address covers it. */
#include "kvm/reader/program/binary.h"
#include "kvm/wire/abi.h"
#include "src/base/file.h"
#include "tests/fuzz/fuzz.h"

/* It is small, and has versioned symbols, a PLT and unwind tables. */
#define LIBRARY "/lib/x86_64-linux-gnu/librt.so.1"
#define N_PLACES 64

typedef struct {
  guint16 missing;
  KpCursor file;
  guint8 *page; /* Freed at the next fetch, so that a late use shows. */
} Pages;

void
fuzz_write_seed (GByteArray *seed)
{
  g_autoptr (GBytes) library = kp_file_load (LIBRARY, NULL);

  g_byte_array_append (seed, (const guint8[]){ 0, 0 }, sizeof (guint16));
  g_byte_array_append (seed, g_bytes_get_data (library, NULL), g_bytes_get_size (library));
}

static const guint8 *
get_page (gpointer data, guint64 index)
{
  Pages *pages = data;
  const gsize offset = index * KP_PAGE_SIZE;

  g_assert_cmpuint (offset, <, pages->file.size);
  g_clear_pointer (&pages->page, g_free);
  if (pages->missing & 1u << index % 16)
    return NULL;
  pages->page = g_malloc0 (KP_PAGE_SIZE);
  return memcpy (pages->page, pages->file.data + offset,
                 MIN (KP_PAGE_SIZE, pages->file.size - offset));
}

static void
assert_covers (KpAddressRange range, KpAddressRange segment, guint64 address)
{
  g_assert_true (segment.start <= range.start && range.start <= address);
  g_assert_true (address < range.end && range.end <= segment.end);
}

static void
probe (KpBinary *binary, KpAddressRange segment, guint64 address)
{
  const KpElfFunction *function = kp_binary_find_symbol (binary, address);
  KpAddressRange range;
  KpFrameRule rule;
  guint8 code[16];

  g_assert_true (function == NULL ||
                 (address - function->start < function->size && strlen (function->name) > 0));
  assert_covers (kp_binary_find_gap (binary, address), segment, address);
  if (kp_binary_find_indexed (binary, address, &range))
    assert_covers (range, segment, address);
  if (kp_binary_find_rule (binary, address, &rule) == KP_TABLE_RULE)
    g_assert_cmpuint (rule.sp.base | rule.ip.base | rule.bp.base | rule.bx.base, <,
                      KP_X86_N_REGISTERS);
  g_assert_cmpuint (kp_binary_read (binary, address, code, sizeof code), <=, segment.end - address);
}

void
fuzz_one (KpCursor input)
{
  g_autoptr (KpBinary) binary = NULL;
  KpAddressRange segment = { 0 };
  Pages pages = { 0 };

  if (!kp_cursor_read_u16 (&input, &pages.missing, NULL))
    return;
  kp_cursor_read_slice (&input, kp_cursor_remaining (&input), &pages.file, NULL);
  binary = kp_binary_new (get_page, &pages, pages.file.size);

  for (guint64 offset = 0, address; offset < pages.file.size; offset += KP_PAGE_SIZE / 16) {
    if (!kp_binary_place_code (binary, offset, &address) || address < segment.end)
      continue;
    segment = kp_binary_find_segment (binary, address);
    assert_covers (segment, segment, address);
    for (guint i = 0; i < N_PLACES; i++)
      probe (binary, segment, segment.start + (segment.end - segment.start) * i / N_PLACES);
  }
  g_free (pages.page);
}
