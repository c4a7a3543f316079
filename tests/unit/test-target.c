#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "host/qemu/guest-links.h"
#include "host/qemu/threads.h"
#include "src/base/fd.h"
#include "src/profile/roles.h"

static KpQemuArgs *
parse (const char *command)
{
  g_auto (GStrv) argv = g_strsplit (command, " ", -1);

  return kp_qemu_args_parse ((const char *const *) argv);
}

static void
test_option_forms (void)
{
  g_autoptr (KpQemuArgs) args =
      parse ("qemu-kvm -S --name a,,b,debug-threads=on -M q35 -chardev socket,id=c,server "
             "-blockdev {\"size\":5,\"cache\":{\"direct\":true},\"backing\":null} -device {broken");

  g_assert_cmpstr (kp_qemu_args_get (args, "name", "guest"), ==, "a,b");
  g_assert_cmpstr (kp_qemu_args_get (args, "machine", "type"), ==, "q35");
  g_assert_cmpstr (kp_qemu_args_get (args, "chardev", "server"), ==, "on");
  g_assert_cmpstr (kp_qemu_args_get (args, "blockdev", "size"), ==, "5");
  g_assert_cmpstr (kp_qemu_args_get (args, "blockdev", "cache.direct"), ==, "on");
  g_assert_null (kp_qemu_args_get (args, "blockdev", "backing"));
  g_assert_null (kp_qemu_args_find (args, "device", "id", NULL));
}

static void
test_accelerator (void)
{
  static const struct {
    const char *command;
    gboolean is_kvm;
  } cases[] = {
    { "qemu-system-x86_64", FALSE },
    { "qemu-system-x86_64 -enable-kvm", TRUE },
    { "qemu-system-x86_64 -accel kvm", TRUE },
    { "/usr/bin/kvm -id 100", TRUE },
    { "/usr/bin/kvm -machine accel=tcg", FALSE },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (KpQemuArgs) args = parse (cases[i].command);

    g_assert_cmpint (kp_qemu_args_ask_for_kvm (args), ==, cases[i].is_kvm);
  }
}

static void
test_bottomless_json (void)
{
  g_autofree char *brackets = g_strnfill (1 << 20, '[');
  g_autofree char *command = g_strconcat ("kvm -name vm1 -device {\"a\":", brackets, NULL);
  g_autoptr (KpQemuArgs) args = parse (command);

  g_assert_cmpstr (kp_qemu_args_get (args, "name", "guest"), ==, "vm1");
}

static void
test_json_with_a_huge_key (void)
{
  g_autofree char *key = g_strnfill (60000, 'k');
  g_autofree char *command =
      g_strdup_printf ("kvm -device {\"%s\":{\"a\":1,\"b\":2},\"id\":\"d\"}", key);
  g_autoptr (KpQemuArgs) args = parse (command);

  g_assert_cmpuint (g_hash_table_size (kp_qemu_args_find (args, "device", "id", "d")), ==, 1);
}

static void
test_links_from_args (void)
{
  g_autofree char *folder = g_dir_make_tmp (NULL, NULL);
  struct sockaddr_un address = { AF_UNIX };
  kp_autofd int fd = socket (AF_UNIX, SOCK_STREAM, 0);
  g_autofree char *command = g_strdup_printf (
      "kvm -chardev socket,id=a,fd=%d -device {\"chardev\":\"a\",\"name\":\"org.kvmprof.agent.0\"} "
      "-chardev socket,path=/none/1.qga,id=b -device virtserialport,chardev=b,name=org.qemu.guest_agent.0 "
      "-device vhost-vsock-pci,guest-cid=7 -machine q35,confidential-guest-support=sev0",
      fd);
  g_autoptr (KpQemuArgs) args = parse (command);
  g_auto (KpGuestLinks) links = { 0 };

  g_snprintf (address.sun_path, sizeof address.sun_path, "%s/agent", folder);
  g_assert_no_errno (bind (fd, (struct sockaddr *) &address, sizeof address));
  links = kp_guest_links_from_args (getpid (), args);
  unlink (address.sun_path);
  rmdir (folder);

  g_assert_cmpstr (links.agent_socket_path, ==, address.sun_path);
  g_assert_null (links.qemu_ga_socket_path); /* This process holds no such socket. */
  g_assert_cmpuint (links.vsock_cid, ==, 7);
  g_assert_true (links.is_encrypted);
}

static void
test_links_from_xml (void)
{
  g_auto (KpGuestLinks) links = kp_guest_links_from_xml (
      "<domain><devices><vsock><cid auto='yes' address='3'/></vsock>"
      "<channel type='pty'><source path='/dev/pts/1'/><target name='org.qemu.guest_agent.0'/></channel>"
      "<channel type='unix'><source path='/none/a&amp;b'/><target name='org.kvmprof.agent.0'/></channel>"
      "</devices><launchSecurity type='sev'/></domain>");

  g_assert_cmpstr (links.agent_socket_path, ==, "/none/a&b");
  g_assert_null (links.qemu_ga_socket_path);
  g_assert_cmpuint (links.vsock_cid, ==, 3);
  g_assert_true (links.is_encrypted);
}

static void
test_role_goes_by_the_outermost_name (void)
{
  KpFrame frames[] = {
    { KP_FRAME_CODE, KP_LAYER_HOST_USER, "clone3" },
    { KP_FRAME_CODE, KP_LAYER_HOST_USER, NULL },
    { KP_FRAME_CODE, KP_LAYER_HOST_USER, "kvm_cpu_exec" },
    { KP_FRAME_CODE, KP_LAYER_HOST_USER, "aio_poll" },
  };
  KpRole role;

  g_assert_true (kp_role_from_stack (frames, 4, &role));
  g_assert_cmpint (role, ==, KP_ROLE_VCPU);
  frames[0].name = "__clone3";
  g_assert_true (kp_role_from_stack (frames, 4, &role));
  frames[2].name = "qemu_savevm_state";
  g_assert_false (kp_role_from_stack (frames, 4, &role));
  frames[2] = kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER, "copy-ended");
  g_assert_false (kp_role_from_stack (&frames[2], 2, &role));
}

static void
test_reused_tid_is_a_new_thread (void)
{
  const pid_t pid = getpid ();
  const pid_t tid = G_MAXINT;
  g_autoptr (KpThreads) threads = kp_threads_new (pid, NULL, NULL);
  guint32 first_id;

  kp_threads_note_start (threads, pid, tid, pid);
  g_assert_false (kp_thread_knows_role (kp_threads_find (threads, tid)));
  kp_threads_note_name (threads, pid, tid, "worker");
  g_assert_cmpint (kp_threads_find (threads, tid)->role, ==, KP_ROLE_WORKER);
  first_id = kp_threads_find (threads, tid)->id;

  kp_threads_note_end (threads, tid, 1);
  kp_threads_note_start (threads, pid, tid, pid);
  g_assert_cmpuint (kp_threads_find (threads, tid)->id, !=, first_id);
  g_assert_cmpint (kp_threads_find (threads, tid)->role, ==, KP_ROLE_OTHER);

  kp_threads_note_start (threads, 1, tid, 1);
  g_assert_null (kp_threads_identify (threads, 1, tid));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/target/option-forms", test_option_forms);
  g_test_add_func ("/target/accelerator", test_accelerator);
  g_test_add_func ("/target/bottomless-json", test_bottomless_json);
  g_test_add_func ("/target/huge-key", test_json_with_a_huge_key);
  g_test_add_func ("/target/links-from-args", test_links_from_args);
  g_test_add_func ("/target/links-from-xml", test_links_from_xml);
  g_test_add_func ("/target/role-goes-by-the-outermost-name", test_role_goes_by_the_outermost_name);
  g_test_add_func ("/target/reused-tid-is-a-new-thread", test_reused_tid_is_a_new_thread);
  return g_test_run ();
}
