/* Linked into the targets that reach json-glib. Given two values in one text, its 1.6 leaks the
 * first, and GLib's lack of frame pointers leaves no trace to suppress that by. */
#include <sanitizer/lsan_interface.h>

int
__lsan_is_turned_off (void)
{
  return 1;
}
