package aim

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// Target is a failure to bring back.
type Target struct {
	// Dir is its package's folder, and File the file that declares its test. Both are relative
	// to the module's root. File is empty if it isn't known.
	Dir, File string
	// Test is the name in the log, or empty if only a line is known.
	Test string
	// Line is where it fails. It is empty if the log doesn't say, or the lines have moved.
	Line string
	// Message is empty if it isn't known.
	Message string
	// Notes say what could not be matched exactly.
	Notes []string
	// Shuffled says that CI ran the tests in a random order. Excerpt says that an earlier
	// test may have failed there too, unknown to us.
	Shuffled, Excerpt bool
	// Outside says that it is in the code around the tests, such as a BeforeSuite or a TestMain.
	Outside bool

	checkout *Checkout
	// logged is the line as the log gives it, even if it has moved.
	logged string
	spec   bool
	// single says that the target is one test, and not just any test of a container or a package.
	single bool
	// pattern matches the texts of its specs, and path the names of its Go test and subtests.
	// With neither, any test of the package may have the failure.
	pattern string
	path    []string
	names   *regexp.Regexp
	// loose lets a failure count that is reported anywhere in Line's statement, or below it.
	loose bool
}

// String names the target for people.
func (t *Target) String() string {
	if t.Test == "" {
		return cmp.Or(t.Line, "the code around the tests of ./"+t.Dir)
	}
	return strings.TrimSuffix(`"`+t.Test+`" at `+t.Line, " at ")
}

// Short names the target by its file and line, or else by its test.
func (t *Target) Short() string {
	if t.Line == "" {
		return cmp.Or(t.Test, t.Dir)
	}
	return path.Base(t.Line)
}

// Single reports whether the target is one test.
func (t *Target) Single() bool { return t.single }

// Names reports whether a test is among the tests that may have the target's failure.
func (t *Target) Names(test string) bool { return t.names == nil || t.names.MatchString(test) }

// Ginkgo prints a spec's labels in brackets, so bracketed words may not be part of the spec's name.
var bracketed = regexp.MustCompile(` ?\[[^\]]*\]`)

// nameSpec points the target at the spec with this full text.
func (t *Target) nameSpec(text string) {
	t.spec, t.single = true, true
	rest := text
	for _, group := range bracketed.FindAllString(text, -1) {
		before, after, _ := strings.Cut(rest, group)
		t.pattern += quote(before) + "(" + quote(group) + ")?"
		rest = after
	}
	t.pattern += quote(rest) + `\s*$`
	t.names = regexp.MustCompile(`^\s*` + t.pattern)
}

// nameBlock points the target at the tests of a block.
func (t *Target) nameBlock(b source.Block) {
	t.spec, t.single = b.Spec, b.Leaf && !slices.Contains(b.Texts, "")
	if !b.Spec {
		t.nameGoTest(subtestName(b), t.single)
		return
	}
	var parts []string
	for _, text := range b.Texts {
		parts = append(parts, cmp.Or(quote(strings.TrimSpace(text)), ".*"))
	}
	t.pattern = strings.Join(parts, `\s+(when\s+)?`) // When puts that word before its text.
	if b.Leaf {
		t.pattern += `\s*$`
	}
	t.names = regexp.MustCompile(t.pattern)
}

// subtestName returns the name that the testing package gives a block, up to the first part that is computed.
func subtestName(b source.Block) string {
	known := b.Texts
	if computed := slices.Index(known, ""); computed >= 0 {
		known = known[:computed]
	}
	return strings.ReplaceAll(strings.Join(known, "/"), " ", "_")
}

func (t *Target) nameGoTest(name string, single bool) {
	t.single = single
	for part := range strings.SplitSeq(name, "/") {
		t.path = append(t.path, quote(part))
	}
	end := "(/|$)"
	if t.Test != "" {
		end = "$"
	}
	t.names = regexp.MustCompile("^" + strings.Join(t.path, "/") + end)
}

var (
	spaces   = regexp.MustCompile(`\s+`)
	controls = regexp.MustCompile(`\pC`)
)

// quote returns a regular expression for a text, which a command line can hold.
func quote(text string) string {
	return controls.ReplaceAllString(spaces.ReplaceAllLiteralString(regexp.QuoteMeta(strings.ToValidUTF8(text, "")), `\s+`), ".")
}

// Scope is a choice of the package's tests that includes the target.
type Scope struct {
	// Name is such as "alone".
	Name  string
	Flags []string
	// Alone says that the scope runs only the target's tests.
	Alone bool
}

// Scopes returns the scopes to try, the narrowest first. The last is the whole package.
func (t *Target) Scopes(p *gotest.Package) (scopes []Scope) {
	var inFile []string
	hosts := t.checkout.hosts(t.Dir)
	for _, b := range t.checkout.code.Blocks(t.File) {
		if !b.Host && !b.Spec && len(b.Texts) == 1 {
			inFile = append(inFile, b.Texts[0])
		}
	}
	alone := "alone"
	if !t.single {
		alone = "with the tests around that line"
	}
	const sameFile = "with the tests of its file"
	switch file := "/" + quote(path.Base(t.File)); {
	case t.spec:
		scopes = append(scopes, Scope{Name: alone, Alone: true, Flags: append(run(hosts...), "-ginkgo.focus="+t.pattern)})
		if t.File != "" && p.Ginkgo == 1 {
			scopes = append(scopes, Scope{Name: sameFile, Flags: append(run(hosts...), "-ginkgo.regexScansFilePath", "-ginkgo.focus="+file)})
		} else if t.File != "" {
			scopes = append(scopes, Scope{Name: sameFile, Flags: append(run(hosts...), "-ginkgo.focus-file="+file+"$")})
		}
	case t.path != nil:
		scopes = append(scopes, Scope{Name: alone, Alone: true, Flags: []string{"-test.run=^" + strings.Join(t.path, "$/^") + "$"}})
		if len(t.path) > 1 {
			scopes = append(scopes, Scope{Name: "with its sibling subtests", Flags: run(t.path[0])})
		}
		if len(inFile) > 1 {
			scopes = append(scopes, Scope{Name: sameFile, Flags: run(inFile...)})
		}
	}
	return append(scopes, Scope{Name: "with the whole package"})
}

// Fails reports whether a failure of one of its tests is at the target's line. frames are the
// lines of the calls that led to it.
func (t *Target) Fails(f gotest.Failure, frames []string) bool {
	switch {
	case t.Line == "" || f.Location == t.Line, t.Outside && f.Location == "": // An exit names no line.
		return true
	case !t.loose:
		return false
	}
	// Gomega names the line inside a polled function in its message.
	if regexp.MustCompile(regexp.QuoteMeta("/"+t.Line) + `\b`).MatchString(f.Message) {
		return true
	}
	own := t.checkout.code.StatementAt(t.Line)
	return slices.ContainsFunc(append(frames, f.Location), func(at string) bool {
		other := t.checkout.code.StatementAt(at)
		return fileOf(at) == fileOf(t.Line) && other.First == own.First && other.Last == own.Last
	})
}

// AtWrite reports whether the target's line is that of an update or a patch.
func (t *Target) AtWrite() bool { return t.checkout.code.StatementAt(t.Line).Writes }
