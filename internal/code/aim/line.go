package aim

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/source"
)

// An editor or a compiler may add a column.
var typedLine = regexp.MustCompile(`^(.+\.go):([1-9]\d{0,8})(:\d*)*$`)

// AtLine returns the target for a FILE:LINE that the user has typed in the folder dir.
func (c *Checkout) AtLine(typed, dir string) (*Target, error) {
	match := typedLine.FindStringSubmatch(strings.TrimSpace(typed))
	if match == nil {
		return nil, fmt.Errorf("--at %s: write it as FILE:LINE, such as controllers/pod_test.go:61", typed)
	}
	file, line := filepath.ToSlash(filepath.Clean(match[1])), ":"+match[2]
	absolute, _ := filepath.Abs(filepath.Join(dir, file))
	location, _ := c.code.Rel(filepath.ToSlash(absolute) + line)
	if !c.has(fileOf(location)) {
		location = c.place(file+line, "")
	}
	if location == "" {
		matching := slices.DeleteFunc(slices.Clone(c.files), func(other string) bool {
			return !strings.HasSuffix(other, "/"+file) || strings.HasSuffix(other, "_test.go") && !c.allows(path.Dir(other))
		})
		if len(matching) > 1 {
			return nil, fmt.Errorf("--at %s: that may be %s: give more of its path", typed, strings.Join(matching[:2], " or "))
		} else if len(matching) == 0 {
			return nil, fmt.Errorf("--at %s: the module in %s has no such file", typed, c.code.Dir)
		}
		location = matching[0] + line
	}
	if c.code.StatementAt(location).First == 0 {
		return nil, fmt.Errorf("--at %s: %s holds no statement: give the line that fails", typed, location)
	}
	return c.atLine(location, "")
}

// atLine returns the target for any test that fails at one of the module's lines. dir is the
// package's folder, if the log has told.
func (c *Checkout) atLine(location, dir string) (*Target, error) {
	t := &Target{checkout: c, Line: location, Dir: dir, loose: true, Excerpt: true}
	file := fileOf(location)
	switch {
	case strings.HasSuffix(file, "_test.go"):
		t.Dir, t.File = path.Dir(file), file
	case len(c.only) == 1:
		t.Dir = c.only[0]
	case dir == "" && len(c.testFiles(path.Dir(file))) > 0 && c.only == nil:
		t.Dir = path.Dir(file)
	case dir == "":
		return nil, fmt.Errorf("%s is in no test: name the one package whose tests fail there", location)
	}
	if !c.allows(t.Dir) {
		return nil, fmt.Errorf("%s is not in the packages that you named", location)
	}
	if b, found := c.blockAround(location); found && !b.Host {
		t.nameBlock(b)
	}
	t.Outside = c.code.SurroundsTests(location)
	return t, nil
}

// blockAround returns the innermost test, spec or container around a line.
func (c *Checkout) blockAround(location string) (source.Block, bool) {
	for _, b := range slices.Backward(c.code.Blocks(fileOf(location))) {
		if b.Holds(lineOf(location)) {
			return b, true
		}
	}
	return source.Block{}, false
}
