#include "src/symbols/file-kind.h"

#include <string.h>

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
    { 0, "\xff\xfe", "UTF-16 text" },
    { 0, "\xfe\xff", "UTF-16 text" },
    { 0, "ffffffffffffffff B The real System.map", "Debian's placeholder for a System.map" },
  };
  gsize size;
  const char *data = g_bytes_get_data (contents, &size);

  if (size == 0)
    return "empty (scp copies nothing from /proc, but cat does)";

  for (gsize i = 0; i < G_N_ELEMENTS (kinds); i++) {
    const gsize length = strlen (kinds[i].magic);

    if (size >= kinds[i].offset + length &&
        memcmp (data + kinds[i].offset, kinds[i].magic, length) == 0)
      return kinds[i].description;
  }
  return memchr (data, '\0', MIN (size, BYTES_TO_SNIFF)) != NULL ? "binary data" : NULL;
}
