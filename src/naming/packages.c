#include "src/naming/packages.h"

#include <string.h>

#include "src/base/compare.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/symbols/build-id.h"
#include "src/symbols/elf-file.h"

#define MAX_LIST_SIZE (64 << 20)
#define WORD_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+-.:_"

typedef enum {
  FAMILY_UBUNTU, /* Ahead of Debian, which it says it is like. */
  FAMILY_DEBIAN,
  FAMILY_FEDORA,
  FAMILY_SUSE,
  FAMILY_OTHER,
} Family;

static const struct {
  const char *id;
  const char *server;
  const char *dbgsym_remedy; /* Such packages lie in an archive that apt doesn't know at first. */
} families[] = {
  [FAMILY_UBUNTU] = { "ubuntu", "https://debuginfod.ubuntu.com",
                      "Add Ubuntu's ddebs archive to apt, run 'apt update', and install it" },
  [FAMILY_DEBIAN] = { "debian", "https://debuginfod.debian.net",
                      "Add Debian's debug archive to apt, run 'apt update', and install it" },
  [FAMILY_FEDORA] = { "fedora", "https://debuginfod.fedoraproject.org" },
  [FAMILY_SUSE] = { "suse", "https://debuginfod.opensuse.org" },
  [FAMILY_OTHER] = { NULL },
};

struct _KpPackages {
  char *root;
  Family family;
  gboolean is_derived; /* It is only like its family, whose server lacks its builds. */
};

/* Returns: (nullable): the file, with a newline ahead of its first line too. */
static char *
read_lines (const char *folder, const char *name)
{
  g_autofree char *path = g_strconcat (folder, "/", name, NULL);
  kp_autofd int fd = kp_file_open_regular (path, NULL);
  g_autoptr (GBytes) bytes = fd >= 0 ? kp_io_read_to_end (fd, MAX_LIST_SIZE, NULL) : NULL;

  if (bytes == NULL || g_bytes_get_size (bytes) == 0)
    return NULL;
  return g_string_free (g_string_append_len (g_string_new ("\n"), g_bytes_get_data (bytes, NULL),
                                             (gssize) g_bytes_get_size (bytes)),
                        FALSE);
}

/* @key: a pattern for the keys of os-release that count. */
static Family
identify (const char *release, const char *key)
{
  Family family = 0;

  for (; family < FAMILY_OTHER; family++) {
    g_autofree char *pattern = g_strdup_printf ("\n%s=.*\\b(open)?%s\\b", key, families[family].id);

    if (release != NULL && g_regex_match_simple (pattern, release, G_REGEX_RAW, 0))
      break;
  }
  return family;
}

KpPackages *
kp_packages_new (const char *root)
{
  g_autofree char *release = read_lines (root, "etc/os-release");
  KpPackages *self = g_new (KpPackages, 1);

  if (release == NULL)
    release = read_lines (root, "usr/lib/os-release");
  *self = (KpPackages){ g_strdup (root), identify (release, "ID(_LIKE)?") };
  self->is_derived = identify (release, "ID") != self->family;
  return self;
}

KpPackages *
kp_packages_new_for_family (const char *id, gboolean is_derived)
{
  KpPackages *self = g_new (KpPackages, 1);

  *self = (KpPackages){ NULL, 0, is_derived };
  while (self->family < FAMILY_OTHER && g_strcmp0 (families[self->family].id, id) != 0)
    self->family++;
  return self;
}

void
kp_packages_free (KpPackages *self)
{
  if (self == NULL)
    return;
  g_free (self->root);
  g_free (self);
}

const char *
kp_packages_get_family (const KpPackages *self)
{
  return families[self->family].id;
}

const char *
kp_packages_get_server (const KpPackages *self)
{
  return self->is_derived ? NULL : families[self->family].server;
}

const char *
kp_packages_introduce (const KpPackages *self, const char *command)
{
  return g_str_has_suffix (command, "-dbgsym") ? families[self->family].dbgsym_remedy
                                               : "Install its debug package";
}

gboolean
kp_packages_know_owners (const KpPackages *self)
{
  return self->family == FAMILY_UBUNTU || self->family == FAMILY_DEBIAN;
}

static gboolean
is_plain_word (const char *text)
{
  return text != NULL && g_ascii_isalnum (text[0]) && text[strspn (text, WORD_CHARACTERS)] == '\0';
}

static gsize
count_shared_letters (const char *one, const char *other)
{
  gsize n = 0;

  while (one[n] != '\0' && one[n] == other[n])
    n++;
  return n;
}

static int
compare_by_likeness (gconstpointer left, gconstpointer right, gpointer file_name)
{
  return kp_compare_falling (count_shared_letters (*(char *const *) left, file_name),
                             count_shared_letters (*(char *const *) right, file_name));
}

/* Returns: (nullable): such as "libc6". dpkg may know a file in /usr/lib as one in /lib. */
static char *
find_dpkg_owner (const char *root, const char *path)
{
  g_autofree char *folder = g_strconcat (root, "/var/lib/dpkg/info", NULL);
  g_autofree char *file_name = g_path_get_basename (path);
  g_autofree char *line = g_strconcat ("\n", path, "\n", NULL);
  g_autofree char *unmerged =
      g_strconcat ("\n", path + (g_str_has_prefix (path, "/usr/") ? 4 : 0), "\n", NULL);
  g_autoptr (GPtrArray) names = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GDir) lists = g_dir_open (folder, 0, NULL);
  const char *name;

  while (lists != NULL && (name = g_dir_read_name (lists)) != NULL)
    if (g_str_has_suffix (name, ".list"))
      g_ptr_array_add (names, g_strdup (name));
  /* A package is mostly named like its file, which spares reading nearly all the lists. */
  g_ptr_array_sort_with_data (names, compare_by_likeness, file_name);
  for (guint i = 0; i < names->len; i++) {
    g_autofree char *list = read_lines (folder, name = names->pdata[i]);

    if (list != NULL && (strstr (list, line) != NULL || strstr (list, unmerged) != NULL))
      return g_strndup (name, MIN (strcspn (name, ":"), strlen (name) - strlen (".list")));
  }
  return NULL;
}

/* dpkg speaks of the build that is installed, which an upgrade may have replaced. */
char *
kp_packages_find_owner (const KpPackages *self, const char *path, const char *build_id)
{
  g_autofree char *installed_path = g_strconcat (self->root, path, NULL);
  g_autoptr (KpElfFile) installed = kp_packages_know_owners (self)
                                        ? kp_elf_file_new_if_built_as (installed_path, build_id)
                                        : NULL;

  return installed != NULL ? find_dpkg_owner (self->root, path) : NULL;
}

char *
kp_packages_advise_for_program (const KpPackages *self, const char *owner, const char *build_id)
{
  if (!kp_build_id_is_valid (build_id))
    return NULL;
  switch (self->family) {
  case FAMILY_UBUNTU:
  case FAMILY_DEBIAN:
    return is_plain_word (owner) ? g_strdup_printf ("sudo apt install %s-%s", owner,
                                                    g_str_equal (owner, "libc6") ? "dbg" : "dbgsym")
                                 : NULL;
  case FAMILY_FEDORA:
    return g_strdup_printf ("sudo dnf --enablerepo='*debug*' install 'debuginfo(build-id) = %s'",
                            build_id);
  case FAMILY_SUSE:
    return g_strdup_printf ("sudo zypper --plus-content debug install -C 'debuginfo(build-id)=%s'",
                            build_id);
  default:
    return NULL;
  }
}

/* Theirs end in the architecture, as a cloud's own or a home-built one doesn't. */
static gboolean
is_debians_kernel (const char *release)
{
  return g_str_has_suffix (release, "64");
}

char *
kp_packages_advise_for_kernel (const KpPackages *self, const char *release)
{
  if (!is_plain_word (release))
    return NULL;
  switch (self->family) {
  case FAMILY_UBUNTU:
    return g_strdup_printf ("sudo apt install linux-image-%s-dbgsym", release);
  case FAMILY_DEBIAN:
    return is_debians_kernel (release)
               ? g_strdup_printf ("sudo apt install linux-image-%s-dbg", release)
               : NULL;
  case FAMILY_FEDORA:
    return g_strdup_printf ("sudo dnf debuginfo-install kernel-%s", release);
  default:
    return NULL;
  }
}
