package gotest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/mod/modfile"
)

// Module is the tested module. It tells the user's code from everything else.
type Module struct {
	Path string
	Dir  string
	// Edits holds texts that are built and read in place of some files, by their names in the module.
	Edits map[string]string

	mu    sync.Mutex
	files map[string][]string
}

// ModuleOf returns the module that a folder is in.
func ModuleOf(dir string) (*Module, error) {
	start, err := filepath.Abs(dir)
	if err == nil {
		_, err = os.Stat(start)
	}
	if err != nil {
		return nil, err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if data, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil {
			return &Module{Path: modfile.ModulePath(data), Dir: dir}, nil
		}
	}
	return nil, fmt.Errorf("%s is in no Go module: run flakekit inside the module to test, or name its folder with -C", start)
}

// Edited returns the package as it is with those Edits to its module.
func (p *Package) Edited(edits map[string]string) *Package {
	edited := *p
	edited.Module = &Module{Path: p.Module.Path, Dir: p.Module.Dir, Edits: edits}
	return &edited
}

// WithoutPoints returns the package as one that is Unwoven.
func (p *Package) WithoutPoints() *Package {
	unwoven := *p
	unwoven.Unwoven = true
	return &unwoven
}

// ReadFile returns a file by its name in the module. It reads none outside.
func (m *Module) ReadFile(name string) ([]byte, error) {
	if text, edited := m.Edits[name]; edited {
		return []byte(text), nil
	}
	if !filepath.IsLocal(name) {
		return nil, os.ErrNotExist
	}
	return os.ReadFile(filepath.Join(m.Dir, name))
}

// Rel returns a path or a file:line relative to the module's root, and whether
// it is the user's code. Under -trimpath, paths start with the module's path.
func (m *Module) Rel(location string) (string, bool) {
	for _, root := range []string{filepath.ToSlash(m.Dir), m.Path} {
		if rel, ok := strings.CutPrefix(location, root+"/"); ok {
			return rel, !strings.HasPrefix(rel, "vendor/") && !strings.Contains(rel, overlayPrefix)
		}
	}
	return location, false
}

// InRepository returns the module's folder relative to the root of its git repository, or else
// of its workspace. It is "" if the module is that root, or there is none.
func (m *Module) InRepository() string {
	for _, sign := range []string{".git", "go.work"} {
		for dir := filepath.Clean(m.Dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, sign)); err == nil {
				return strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(m.Dir, dir)), "/")
			}
		}
	}
	return ""
}

// ModuleDirs returns InRepository for the first package's module, and for each package of another.
func ModuleDirs(packages []*Package) (first string, others map[string]string) {
	first = packages[0].Module.InRepository()
	for _, p := range packages {
		if p.Module == packages[0].Module {
			continue
		}
		if others == nil {
			others = map[string]string{}
		}
		others[p.ImportPath] = p.Module.InRepository()
	}
	return first, others
}

func (m *Module) rel(location string) string {
	if location == ":0" { // Ginkgo's zero value
		return ""
	}
	rel, _ := m.Rel(location)
	return rel
}

var frameLine = regexp.MustCompile(`(?m)^\s+(\S.*\.go:\d+)(?: \+0x.*| fp=.*)?$`)

// Frames returns the file:line of each frame in a stack trace, innermost first.
func Frames(stack string) (locations []string) {
	for _, match := range frameLine.FindAllStringSubmatch(stack, -1) {
		locations = append(locations, match[1])
	}
	return locations
}

// firstFrame returns the innermost frame of the user's code in a stack trace.
func (m *Module) firstFrame(stack string) string {
	for _, location := range Frames(stack) {
		if rel, ours := m.Rel(location); ours {
			return rel
		}
	}
	return ""
}

// callerIn returns the innermost line of a test file in a stack trace, unless the failure's own location is one.
func (m *Module) callerIn(stack, location string) string {
	const testFile = "_test.go:"
	if strings.Contains(location, testFile) {
		return ""
	}
	for _, frame := range Frames(stack) {
		if rel, ours := m.Rel(frame); ours && strings.Contains(rel, testFile) {
			return rel
		}
	}
	return ""
}

// SourceLine returns the text of a file:line that is relative to the module's
// root, or "" if there is none.
func (m *Module) SourceLine(location string) string {
	file, line := SplitLocation(location)
	m.mu.Lock()
	defer m.mu.Unlock()
	lines, ok := m.files[file]
	if !ok {
		data, err := m.ReadFile(file)
		if err != nil {
			return ""
		}
		if m.files == nil {
			m.files = map[string][]string{}
		}
		lines = strings.Split(string(data), "\n")
		m.files[file] = lines
	}
	if line < 1 || line > len(lines) {
		return ""
	}
	return lines[line-1]
}

// SplitLocation splits a file:line. The line is 0 if there is none.
func SplitLocation(location string) (string, int) {
	if i := strings.LastIndexByte(location, ':'); i >= 0 {
		if line, err := strconv.Atoi(location[i+1:]); err == nil {
			return location[:i], line
		}
	}
	return location, 0
}

// CompareLocations sorts by file, and then by line.
func CompareLocations(a, b string) int {
	fileA, lineA := SplitLocation(a)
	fileB, lineB := SplitLocation(b)
	return cmp.Or(strings.Compare(fileA, fileB), lineA-lineB)
}
