package call

import (
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// launchers begin the names of the functions that start everyone's goroutines.
var launchers = []string{"runtime.", "runtime/pprof.", "sync.", "time.", "context.", "net/http."}

// launcherFile matches the files of more such functions. Once inlined, their literals are named after their callers.
var launcherFile = regexp.MustCompile(`k8s\.io/apimachinery[^/]*/pkg/util/wait/|golang\.org/x/sync[@/]|/sync/waitgroup\.go$`)

var literal = regexp.MustCompile(`\.func\d+(\.\d+)*$`)

// familyOf returns the family of the goroutines that run a function, or "" if that only starts others.
func familyOf(f runtime.Frame) string {
	launches := slices.ContainsFunc(launchers, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) })
	if launches || launcherFile.MatchString(f.File) {
		return ""
	}
	if ownerOf(f.Function) == ByTest || f.Function == "main.main" {
		return ByTest
	}
	name := f.Function[strings.LastIndexByte(f.Function, '/')+1:]
	// The number in a literal's name changes when another is put before it, and its line can be followed.
	if literal.MatchString(name) && f.Func != nil {
		file, line := f.Func.FileLine(f.Entry)
		return name + " " + file + ":" + strconv.Itoa(line)
	}
	return name
}

// Family names the goroutines that run the same function as this one. It is ByTest for a test's own. For a function
// literal in the user's module it is a file:line, and otherwise a function's name.
func (s *Stack) Family(dir, module string) string {
	for i := len(s.frames) - 1; i >= 0; i-- {
		if s.frames[i].family == "" {
			continue
		}
		name, location, _ := strings.Cut(s.frames[i].family, " ")
		if at, ours := inModule(location, dir, module); ours {
			return at
		}
		return name
	}
	return ByUnknown
}

// inModule returns a location relative to the module's root, and whether it is in the user's own code.
func inModule(location, dir, module string) (at string, ours bool) {
	// Under -trimpath it begins with the module's path.
	for _, root := range [...]string{dir, module} {
		if rest, found := strings.CutPrefix(location, root); found && strings.HasPrefix(rest, "/") {
			return rest[1:], !strings.HasPrefix(rest, "/vendor/") && !strings.Contains(rest, "zz_flakekit_")
		}
	}
	return location, false
}
