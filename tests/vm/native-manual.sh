# shellcheck shell=bash disable=SC2154,SC2016
# That the manual is true: its examples, run on the profiles that come with it, and its links.

list_pages() {
  printf '%s\n' "$TOP"/{README,CHANGELOG}.md "$TOP"/docs/*.md
}

# split_examples PAGE...: writes N.command and N.shown for each "$ COMMAND" in a console block.
split_examples() {
  awk '/^```/ { is_inside = $0 == "```console"; next }
    is_inside && /^\$ / { name = sprintf("%03d", ++n); print substr($0, 3) >(name ".command"); printf "" >(name ".shown"); next }
    is_inside { print >(name ".shown") }' "$@"
}

# is_shown_rightly SHOWN-FILE OUTPUT: a line "…" stands for any lines.
is_shown_rightly() {
  # shellcheck disable=SC2053
  [[ $2 == $(sed 's/[][*?(\\]/\\&/g; s/^…$/*/' "$1") ]]
}

test_examples_are_real_output() {
  local example pages
  mapfile -t pages < <(list_pages)
  split_examples "${pages[@]}"
  assert_at_least "$(find . -name '*.command' | wc -l)" 10
  cp "$TOP"/examples/profiles/*.kvmprof .
  for example in *.command; do
    assert_status 0 bash -o pipefail "$example"
    is_shown_rightly "${example%.*}.shown" "$stdout" ||
      fail "the manual has other output for '$(<"$example")': $(diff "${example%.*}.shown" - <<<"$stdout")"
  done
}

test_a_wrong_example_is_noticed() {
  printf '%s\n' '```console' '$ true' 'a [b] *' '…' 'z' '```' >page.md
  split_examples page.md
  assert_status 0 is_shown_rightly 001.shown $'a [b] *\nc\nd\nz'
  assert_status 1 is_shown_rightly 001.shown $'a b c\nc\nz'
  assert_status 1 is_shown_rightly 001.shown $'a [b] *\nc\nz\nmore'
}

list_anchors() {
  sed -n '/^```/,/^```/d; s/^#\+ //p' "$1" | tr '[:upper:] ' '[:lower:]-' | tr -cd '[:alnum:]_\n-'
}

test_links_lead_somewhere() {
  local page link target n_links=0 broken=''
  while read -r page; do
    while read -r link; do
      target=$page n_links=$((n_links + 1))
      [[ $link == \#* ]] || target=${page%/*}/${link%%#*}
      [[ -e $target && ($link != *#* || $'\n'$(list_anchors "$target")$'\n' == *$'\n'"${link#*#}"$'\n'*) ]] ||
        broken+=" ${page##*/}:$link"
    done < <(grep -oP '\]\(\K(?!https?:)[^) ]+(?=\))' "$page" || true)
  done < <(list_pages)
  assert_at_least "$n_links" 100
  assert_equal "$broken" '' "the broken links"
}
