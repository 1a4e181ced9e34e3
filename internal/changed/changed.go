// Package changed says which tests an edit may have made flaky. It goes by names, and where it
// can't tell, it chooses more.
package changed

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/source"
)

// Choice is what is to be hunted in one package.
type Choice struct {
	// Whole is why all of it is, or is empty.
	Whole  string
	Blocks []Block
}

// Block is a test or a container, and why it is chosen.
type Block struct {
	source.Block
	Why string
}

// None reports whether nothing that matters to the package has changed.
func (c Choice) None() bool { return c.Whole == "" && len(c.Blocks) == 0 }

// chooser works on one package.
type chooser struct {
	*Diff
	pkg *gotest.Package
	// root is the module's folder, as git spells it.
	root string
	now  *source.Code
}

// Choose returns what is to be hunted in a package.
func (d *Diff) Choose(ctx context.Context, pkg *gotest.Package) Choice {
	c := chooser{d, pkg, resolved(pkg.Module.Dir), source.New(pkg.Module)}
	var dirs, edited []string
	for _, dir := range pkg.LocalDirs() {
		dirs = append(dirs, resolved(dir))
	}
	for _, path := range d.files {
		dir, name := filepath.Dir(path), c.name(path)
		isTest := strings.HasSuffix(path, "_test.go")
		switch {
		case filepath.Ext(path) != ".go" || strings.Contains(filepath.ToSlash(path), "/testdata/"):
			if c.isInput(path) {
				return Choice{Whole: name + " has changed"}
			}
		case !slices.Contains(dirs, dir) || isTest && dir != resolved(pkg.Dir):
		case isTest || c.helpsTests(dir):
			edited = append(edited, path)
		default:
			if added, removed := c.differences(ctx, []string{path}); len(added)+len(removed) > 0 {
				return Choice{Whole: "it depends on " + name + ", which has changed"}
			}
		}
	}
	if len(edited) == 0 {
		return Choice{}
	}
	return c.amongTests(ctx, edited, dirs)
}

func resolved(dir string) string {
	if real, err := filepath.EvalSymlinks(dir); err == nil {
		return real
	}
	return dir
}

// name returns a path as the module's code knows it.
func (c chooser) name(path string) string {
	name, _ := filepath.Rel(c.root, path)
	return filepath.ToSlash(name)
}

var manifest = regexp.MustCompile(`(?m)^\W*kind\W+(CustomResourceDefinition|\w+WebhookConfiguration)\b`)

// isInput reports whether a file that isn't Go can change what the package's tests do.
func (c chooser) isInput(path string) bool {
	name := c.name(path)
	switch {
	case name == "go.mod", filepath.Base(path) == "go.work", strings.HasPrefix(path, filepath.Join(resolved(c.pkg.Dir), "testdata")+string(filepath.Separator)):
		return true
	case filepath.Ext(path) != ".yaml" && filepath.Ext(path) != ".yml" && filepath.Ext(path) != ".json":
		return false
	}
	text, _ := os.ReadFile(path)
	return c.pkg.Envtest && manifest.Match(text)
}

var testFolder = regexp.MustCompile(`(^|/)(tests?|testing|testutils?|testhelpers?|testenv|fixtures?)(/|$)`)

// helpsTests reports whether a folder holds helpers of tests, and not the operator.
func (c chooser) helpsTests(dir string) bool {
	return filepath.IsLocal(c.name(dir)) && dir != resolved(c.pkg.Dir) && (testFolder.MatchString(c.name(dir)) || slices.ContainsFunc(c.filesIn(dir, false), func(name string) bool {
		return c.now.Mentions(name, `"testing"`) || c.now.Mentions(name, `"github.com/onsi/gomega"`)
	}))
}

func (c chooser) filesIn(dir string, tests bool) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".go" && strings.HasSuffix(entry.Name(), "_test.go") == tests {
			names = append(names, c.name(filepath.Join(dir, entry.Name())))
		}
	}
	return names
}

func identity(u source.Unit) string {
	if u.Block == nil {
		return strings.Join(u.Tokens, " ")
	}
	return strings.Join(slices.Concat(u.Block.Texts, u.Tokens), " ")
}

// differences returns the units that are only in the new text of some files, and those only in the old.
func (c chooser) differences(ctx context.Context, paths []string) (added, removed []source.Unit) {
	counts := map[string]int{}
	for _, path := range paths {
		text, _ := os.ReadFile(path) // It may be gone, or in another module.
		const name = "file.go"
		unitsOf := func(text string) []source.Unit {
			return source.New(&gotest.Module{Edits: map[string]string{name: text}}).Units(name)
		}
		added, removed = append(added, unitsOf(string(text))...), append(removed, unitsOf(c.before(ctx, path))...)
	}
	for _, u := range added {
		counts[identity(u)]++
	}
	for _, u := range removed {
		counts[identity(u)]--
	}
	return slices.DeleteFunc(added, func(u source.Unit) bool { return counts[identity(u)] <= 0 }),
		slices.DeleteFunc(removed, func(u source.Unit) bool { return counts[identity(u)] >= 0 })
}

// setsUp reports whether a unit runs for all tests. The bare `_ =` of a container doesn't.
func setsUp(u source.Unit) bool {
	if u.Block != nil {
		return u.Block.Host
	}
	return slices.Contains(u.Names, "init") || slices.Contains(u.Names, "TestMain") || slices.Contains(u.Names, "_") && len(u.Tokens) > 2
}

// amongTests follows the edited declarations to the tests that use them.
func (c chooser) amongTests(ctx context.Context, edited, dirs []string) (choice Choice) {
	added, removed := c.differences(ctx, edited)
	if slices.ContainsFunc(slices.Concat(added, removed), setsUp) {
		return Choice{Whole: "the set-up of its tests has changed"}
	}
	var units []source.Unit
	names := c.filesIn(resolved(c.pkg.Dir), true)
	for _, dir := range slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !c.helpsTests(dir) }) {
		names = append(names, c.filesIn(dir, false)...)
	}
	for _, name := range names {
		units = append(units, c.now.Units(name)...)
	}
	// causes has, for each name that leads to an edited declaration, that declaration's name.
	causes, isNew := map[string]string{}, map[string]bool{}
	for _, u := range added {
		isNew[identity(u)] = true
		for _, name := range u.Names {
			causes[name] = u.Names[len(u.Names)-1]
		}
	}
	delete(causes, "_")
	causeOf := func(u source.Unit) string {
		if i := slices.IndexFunc(u.Tokens, func(token string) bool { return causes[token] != "" }); i >= 0 {
			return causes[u.Tokens[i]]
		}
		return ""
	}
	for known := -1; known < len(causes); {
		known = len(causes)
		for _, u := range units {
			for _, name := range u.Names {
				if cause := causeOf(u); cause != "" && causes[name] == "" && name != "_" {
					causes[name] = cause
				}
			}
		}
	}
	for _, u := range units {
		cause := causeOf(u)
		switch {
		case cause != "" && setsUp(u):
			return Choice{Whole: "the set-up of its tests uses " + cause + ", which has changed"}
		case u.Block == nil:
		case isNew[identity(u)] && u.Block.Leaf:
			choice.Blocks = append(choice.Blocks, Block{*u.Block, "it is new or edited"})
		case isNew[identity(u)]:
			choice.Blocks = append(choice.Blocks, Block{*u.Block, "its set-up is new or edited"})
		case cause != "":
			choice.Blocks = append(choice.Blocks, Block{*u.Block, "it uses " + cause + ", which has changed"})
		}
	}
	return choice
}
