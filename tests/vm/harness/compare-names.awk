# Compares name-addresses with an addr2line, and prints the counts as JSON. The files are, in order:
# the output of nm, of `addr2line -afi`, and of name-addresses. Addresses that differ go to the
# file `differing`.
function place(text,  n, parts) {
  n = split(text, parts, "/")
  split(parts[n], parts, ":")
  return parts[2] == 0 ? "??:0" : parts[1] ":" parts[2]
}

# glibc gives its functions internal aliases, which eu-addr2line prefers; and it names a compiler's
# clone, such as f.isra.0, after the source.
function plain(name) {
  sub(/^(__GI_)?_*/, "", name)
  sub(/[.@].*/, "", name)
  return name
}

function judge(  i, problem) {
  if (depth == 0)
    return
  n_addresses++
  n_inlined += depth > 1
  n_with_line += places[1] != "??:0"
  if (depth != n_levels[address])
    problem = "depth"
  for (i = 1; i <= depth; i++) {
    if (places[i] != their_places[address, i])
      problem = "line"
    if (i < depth && plain(names[i]) != plain(their_names[address, i]))
      problem = "inlined name"
  }
  if (names[depth] == "??") {
    # In the padding between functions, eu-addr2line gives the line before, and no name.
    problem = places[1] == "??:0" ? "" : "line"
    n_missing += their_names[address, 1] != "??" && their_places[address, 1] != "??:0"
  } else if (!are_aliases(plain(names[depth]), plain(their_names[address, depth])))
    problem = "name"
  else
    n_named++
  if (problem != "") {
    n_differing++
    print "0x" address > differing
  }
  depth = 0
}

function are_aliases(name, other,  i, n, all) {
  n = split(starts[name], all, " ")
  for (i = 1; i <= n; i++)
    if (index(starts[other] " ", " " all[i] " "))
      return 1
  return 0
}

FILENAME == ARGV[1] {
  starts[plain($3)] = starts[plain($3)] " " $1
}

FILENAME == ARGV[2] {
  if (/^0x/) {
    address = $1
    sub(/^0x0*/, "", address)
    row = n_levels[address] = 0
  } else if (++row % 2 == 1) {
    their_names[address, ++n_levels[address]] = $1
  } else {
    their_places[address, n_levels[address]] = place($1)
  }
}

FILENAME == ARGV[3] {
  if (NF == 0) {
    judge()
  } else {
    address = $1
    sub(/^0*/, "", address)
    names[++depth] = $2
    places[depth] = place($3)
  }
}

END {
  printf "{\"addresses\": %d, \"named\": %d, \"with_line\": %d, \"inlined\": %d, ", n_addresses,
    n_named, n_with_line, n_inlined
  printf "\"missing\": %d, \"differing\": %d}\n", n_missing, n_differing
}
