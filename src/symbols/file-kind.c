#include "src/symbols/file-kind.h"

#include <string.h>

#include "src/base/cursor.h"

#define BYTES_TO_SNIFF 1024

const char *
kp_file_kind_describe (GBytes *contents)
{
  static const struct {
    gsize offset;
    const char *magic;
    const char *description;
  } kinds[] = {
    { 0, "\177ELF", "an ELF file, such as a vmlinux" },
    { 0x202, "HdrS", "a compressed kernel image (vmlinuz)" },
    { 0, "\x1f\x8b", "compressed with gzip" },
    { 0, "\3757zXZ", "compressed with xz" },
    { 0, "\x28\xb5\x2f\xfd", "compressed with zstd" },
    { 0, "BZh", "compressed with bzip2" },
    { 0, "PK\3\4", "a zip archive" },
    { 0, "PERFILE2", "a perf.data recording" },
    { 0, "KVMJRNL\n", "a journal, which only kvmprof's own tests read" },
    { 0, "\xff\xfe", "UTF-16 text" },
    { 0, "\xfe\xff", "UTF-16 text" },
    { 0, "ffffffffffffffff B The real System.map", "Debian's placeholder for a System.map" },
  };
  KpCursor bytes = kp_cursor_for_bytes (contents);

  if (bytes.size == 0)
    return "empty (scp copies nothing from /proc, but cat does)";

  for (gsize i = 0; i < G_N_ELEMENTS (kinds); i++)
    if (kp_cursor_seek (&bytes, kinds[i].offset, NULL) &&
        kp_cursor_starts_with (&bytes, kinds[i].magic, strlen (kinds[i].magic)))
      return kinds[i].description;
  return memchr (bytes.data, '\0', MIN (bytes.size, BYTES_TO_SNIFF)) != NULL ? "binary data" : NULL;
}
