package aim

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/cilog"
	"github.com/flakekit/flakekit/internal/code/source"
)

// errNoneOfItsOwn is for a test that failed only through its subtests or specs.
var errNoneOfItsOwn = errors.New("the log says that a test failed, but not which of its specs or subtests: give more of the log, or use --at")

// InLog returns a target for each of a log's failures that is in the checkout. notes say why other failures
// were left out. It is an error if there is no target.
func (c *Checkout) InLog(log *cilog.Log) (targets []*Target, notes []string, err error) {
	for _, f := range log.Failures {
		t, err := c.logged(f)
		switch {
		case errors.Is(err, errNoneOfItsOwn):
		case err == nil:
			t.Shuffled, t.Excerpt = log.Shuffled, !log.Whole
			targets = addTarget(targets, t)
		case !slices.Contains(notes, err.Error()):
			notes = append(notes, err.Error())
		}
	}
	if log.BuildError != "" {
		notes = append(notes, "the log shows a build error or a warning of go vet, which is no flake: "+log.BuildError)
	}
	if len(targets) == 0 && len(notes) == 0 && len(log.Failures) > 0 {
		notes = append(notes, errNoneOfItsOwn.Error())
	} else if len(targets) == 0 && len(notes) == 0 {
		notes = append(notes, `the log holds no test failure. It should have a line like "--- FAIL: TestName" or "[FAIL] … [It] …"; with only a line number, use --at FILE:LINE`)
	}
	for _, file := range log.Unread {
		notes = append(notes, "a file could not be read to its end: "+file)
	}
	if log.Omitted > 0 {
		notes = append(notes, fmt.Sprintf("the log has %d more failures after the first %d, which were not read", log.Omitted, cilog.MaxFailures))
	}
	if len(targets) == 0 {
		return nil, nil, Refusal(notes)
	}
	return targets, notes, nil
}

// Refusal returns the error for a log of which nothing can be chased. It gives the first few reasons.
func Refusal(reasons []string) error {
	const shown = 5
	if more := len(reasons) - shown; more > 0 {
		reasons = append(slices.Clone(reasons[:shown]), fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(reasons, "\n"))
}

// addTarget keeps one target for a failure that several files or formats tell of: the one that knows most.
func addTarget(targets []*Target, t *Target) []*Target {
	i := slices.IndexFunc(targets, t.repeats)
	if i < 0 {
		return append(targets, t)
	}
	if t.knowsMoreThan(targets[i]) {
		targets[i] = t
	}
	return targets
}

// repeats reports whether two targets can be one failure. A format may leave out its line, its message, its name,
// or the labels in that.
func (t *Target) repeats(other *Target) bool {
	switch {
	case t.Dir != other.Dir:
		return false
	case t.Test == "" || other.Test == "":
		return t.logged == other.logged
	case !t.Names(other.Test) && !other.Names(t.Test):
		return false
	}
	return t.logged == other.logged || t.logged == "" || other.logged == ""
}

func (t *Target) knowsMoreThan(other *Target) bool {
	switch {
	case t.Test == "" || other.Test == "":
		return t.Test != ""
	case t.logged != other.logged:
		return other.logged == ""
	case t.Line != other.Line: // Only one of the formats shows that the line has moved.
		return t.Line == ""
	}
	return len(t.Message) > len(other.Message)
}

// declaration is a block, and its file.
type declaration struct {
	source.Block
	file string
}

func (c *Checkout) logged(f cilog.Failure) (*Target, error) {
	dir := cmp.Or(c.folder(f.Package), c.folder(f.Dir))
	if f.Node != "" {
		return c.outside(f, dir)
	}
	if f.Test == "" {
		return c.nameless(f, dir)
	}
	t := &Target{checkout: c, Test: f.Test}
	find := c.findGoTest
	if f.Spec {
		t.nameSpec(f.Test)
		find = c.findSpec
	} else {
		t.nameGoTest(f.Test, true)
	}
	d, err := find(t, f, dir)
	if err != nil {
		return nil, err
	}
	t.File = d.file
	if !c.allows(t.Dir) {
		return nil, fmt.Errorf("%q is not in the packages that you named", f.Test)
	}
	entry, certain := c.failingEntry(f, t.Dir)
	if d.Host || f.Parent && !certain {
		return nil, errNoneOfItsOwn
	}
	t.Line, t.Message = c.place(entry.Location, t.Dir), entry.Message
	t.logged = t.Line
	switch {
	case c.moved(t, f, d, entry):
		t.Notes = append(t.Notes, fmt.Sprintf("the lines have moved since the log, which has %q failing at %s, so it was chased by its name", f.Test, path.Base(entry.Location)))
		t.Line = ""
	case t.Line == "":
		t.Notes = append(t.Notes, fmt.Sprintf("the log doesn't say at which line of this module %q failed, so it was chased by its name", f.Test))
	}
	return t, nil
}

// outside returns the target for a failure in the code around a package's tests.
func (c *Checkout) outside(f cilog.Failure, dir string) (*Target, error) {
	t := &Target{checkout: c, Dir: dir, Outside: true}
	for _, e := range f.Entries {
		if line := c.place(e.Location, dir); line != "" && t.Line == "" && f.Spec {
			t.Line, t.logged, t.Message = line, line, e.Message
			t.Dir = cmp.Or(dir, path.Dir(fileOf(line)))
		}
	}
	switch {
	case t.Dir == "":
		return nil, fmt.Errorf("%s failed in its %s, and the log doesn't show which of this module's packages that is: use --at", cmp.Or(f.Package, "a suite"), f.Node)
	case !c.allows(t.Dir):
		return nil, fmt.Errorf("the %s of ./%s is not in the packages that you named", f.Node, t.Dir)
	}
	return t, nil
}

// nameless returns the target for a failure that names no test: a bare message with its line, or a panic
// outside the tests' goroutines.
func (c *Checkout) nameless(f cilog.Failure, dir string) (*Target, error) {
	for _, e := range f.Entries {
		if location := c.place(e.Location, dir); location != "" {
			t, err := c.atLine(location, dir)
			if err == nil {
				t.Message, t.logged = e.Message, location
			}
			return t, err
		}
	}
	return nil, errors.New("the log has a failure that names no test, and no line of this module")
}

func (c *Checkout) notHere(f cilog.Failure) error {
	return fmt.Errorf("the log names a test that isn't here: %q is not in the module in %s. Check out the commit that CI ran, or name the module's folder with -C", f.Test, c.code.Dir)
}

// findGoTest sets t.Dir, and returns the top-level test.
func (c *Checkout) findGoTest(t *Target, f cilog.Failure, dir string) (declaration, error) {
	top, _, _ := strings.Cut(f.Test, "/")
	if f.Package != "" && dir == "" && strings.Contains(f.Package, "/") && !strings.HasPrefix(f.Package, c.code.Path+"/") {
		return declaration{}, c.notHere(f)
	}
	var found []declaration
	for _, file := range c.testFiles("") {
		if !c.code.Mentions(file, "func "+top+"(") {
			continue
		}
		for _, b := range c.code.Blocks(file) {
			if !b.Spec && slices.Equal(b.Texts, []string{top}) {
				found = append(found, declaration{b, file})
			}
		}
	}
	found = preferring(found, func(d declaration) bool { return path.Dir(d.file) == dir })
	found = preferring(found, func(d declaration) bool {
		return slices.ContainsFunc(f.Entries, func(e cilog.Entry) bool {
			return path.Dir(fileOf(c.place(e.Location, path.Dir(d.file)))) == path.Dir(d.file)
		})
	})
	return c.inOnePackage(t, f, found)
}

// findSpec sets t.Dir. It returns a declaration with no block if the spec's text is computed.
func (c *Checkout) findSpec(t *Target, f cilog.Failure, dir string) (declaration, error) {
	file := ""
	for _, e := range slices.Concat([]cilog.Entry{{Location: f.Declared}}, f.Entries) {
		if placed := fileOf(c.place(e.Location, dir)); file == "" && strings.HasSuffix(placed, "_test.go") {
			file, dir = placed, path.Dir(placed)
		}
	}
	found := c.specsNamed(f.Test, c.testFiles(dir))
	if len(found) == 0 && dir != "" {
		t.Dir = dir
		return declaration{file: file}, nil
	}
	found = preferring(found, func(d declaration) bool { return d.file == file })
	found = preferring(found, func(d declaration) bool { return d.First == lineOf(f.Declared) })
	return c.inOnePackage(t, f, found)
}

// specsNamed returns the specs that match a logged name. Parts of a name may be computed, so the specs whose
// source spells out most of the name win.
func (c *Checkout) specsNamed(text string, files []string) (found []declaration) {
	// The source may spell anything but a word with an escape.
	words := word.FindAllString(bracketed.ReplaceAllString(text, ""), -1)
	most := 0
	for _, file := range files {
		if len(words) > 0 && !c.code.Mentions(file, words[len(words)-1]) {
			continue
		}
		for _, b := range c.code.Blocks(file) {
			length := len(strings.Join(b.Texts, ""))
			if !b.Spec || !b.Leaf || b.Texts[len(b.Texts)-1] == "" || length < most || !spells(b, text) {
				continue
			}
			if length > most {
				found, most = nil, length
			}
			found = append(found, declaration{b, file})
		}
	}
	return found
}

// lastBracketed matches what may be a spec's labels.
var lastBracketed = regexp.MustCompile(bracketed.String() + `$`)

// spells reports whether a spec's texts come in a log's text in order, the last at its end. A computed text
// may be anything.
func spells(b source.Block, text string) bool {
	var parts []string
	for _, part := range b.Texts {
		parts = append(parts, strings.Join(strings.Fields(part), " "))
	}
	own := parts[len(parts)-1]
	for _, part := range parts[:len(parts)-1] {
		var found bool
		_, text, found = strings.Cut(text, part)
		if !found {
			return false
		}
	}
	for !strings.HasSuffix(text, own) && lastBracketed.MatchString(text) {
		text = lastBracketed.ReplaceAllString(text, "")
	}
	return strings.HasSuffix(text, own)
}

// preferring keeps only the preferred declarations, or all if none is preferred.
func preferring(all []declaration, preferred func(declaration) bool) []declaration {
	if !slices.ContainsFunc(all, preferred) {
		return all
	}
	return slices.DeleteFunc(all, func(d declaration) bool { return !preferred(d) })
}

// inOnePackage sets t.Dir, if the declarations agree on it.
func (c *Checkout) inOnePackage(t *Target, f cilog.Failure, found []declaration) (declaration, error) {
	if len(found) == 0 {
		return declaration{}, c.notHere(f)
	}
	t.Dir = path.Dir(found[0].file)
	if i := slices.IndexFunc(found, func(d declaration) bool { return path.Dir(d.file) != t.Dir }); i >= 0 {
		return declaration{}, fmt.Errorf("%q is both in ./%s and in ./%s, and the log doesn't say which failed: name the package", f.Test, t.Dir, path.Dir(found[i].file))
	}
	return found[0], nil
}

// failingEntry picks the log entry that reports the failure. certain is false if the entry may be only
// something that the test logged.
func (c *Checkout) failingEntry(f cilog.Failure, dir string) (entry cilog.Entry, certain bool) {
	inModule := func(e cilog.Entry) bool { return c.place(e.Location, dir) != "" }
	inTest := func(e cilog.Entry) bool { return strings.Contains(e.Location, "_test.go:") }
	statement := func(e cilog.Entry) source.Statement { return c.code.StatementAt(c.place(e.Location, dir)) }
	for _, is := range []func(cilog.Entry) bool{
		func(e cilog.Entry) bool { return inModule(e) && (f.Spec || kindOf(e.Message).panics) },
		func(e cilog.Entry) bool { return inTest(e) && !statement(e).Logs && looksLikeFailure(e.Message) },
		func(e cilog.Entry) bool { return c.code.Asserts(c.place(e.Location, dir)) && inTest(e) },
	} {
		if i := slices.IndexFunc(f.Entries, is); i >= 0 {
			return f.Entries[i], true
		}
	}
	for _, is := range []func(cilog.Entry) bool{
		func(e cilog.Entry) bool { return inTest(e) && statement(e).CanFail },
		func(e cilog.Entry) bool { return inTest(e) && looksLikeFailure(e.Message) },
		func(e cilog.Entry) bool { return inModule(e) && !statement(e).Logs },
		func(e cilog.Entry) bool { return inTest(e) || f.Spec || e.Location == "" },
	} {
		for _, e := range slices.Backward(f.Entries) {
			if is(e) {
				return e, false
			}
		}
	}
	return cilog.Entry{}, false
}

var setUp = regexp.MustCompile(`(Before|After)Each\(`)

// moved reports whether the code seems to have moved since the log, so that the log's line number can't be
// trusted.
func (c *Checkout) moved(t *Target, f cilog.Failure, d declaration, entry cilog.Entry) bool {
	if t.Line == "" {
		return strings.Contains(entry.Location, "_test.go:")
	}
	declared := c.place(f.Declared, t.Dir)
	declaredThere := lineOf(f.Declared) == d.First && fileOf(declared) == d.file
	switch {
	case setUp.MatchString(c.code.SourceLine(declared)): // Ginkgo v1's JUnit has the line of the block that failed.
	case d.First > 0 && f.Declared != "" && !declaredThere, d.First == 0 && declared != "" && !c.mayDeclare(declared, f.Test):
		return true
	}
	s, k := c.code.StatementAt(t.Line), kindOf(t.Message)
	switch {
	case s.First == 0, !s.CanFail && !k.panics, c.inAnotherTest(t, d):
		return true
	case t.Message == "" || k.panics || d.First > 0 && declaredThere:
		return false
	}
	// Only a wait says that it has timed out, or for how long it held.
	waited := strings.Contains(t.Message, "Timed out after") || strings.Contains(t.Message, "Failed after")
	return s.Checks && waited || s.Waits && !waited && !k.timesOut && strings.HasPrefix(t.Message, "Expected")
}

var opensCall = regexp.MustCompile(`^[^/]*[\w\]]\(`)

// mayDeclare reports whether a line can be the one that declares a spec whose text the source doesn't spell out.
func (c *Checkout) mayDeclare(location, text string) bool {
	b, found := c.blockAround(location)
	if found && b.Spec && (b.Leaf || b.First == lineOf(location)) {
		return b.Leaf && b.First == lineOf(location) && spells(b, text)
	}
	// A suite may declare its specs through a function of its own.
	return opensCall.MatchString(c.code.SourceLine(location))
}

func (c *Checkout) inAnotherTest(t *Target, d declaration) bool {
	b, found := c.blockAround(t.Line)
	switch {
	case !found || b.Host:
		return false
	case b.Spec != t.spec:
		return true
	case b.Spec && d.First == 0:
		return b.Leaf && !spells(b, t.Test)
	case b.Spec:
		return b.Leaf && (b.First != d.First || fileOf(t.Line) != d.file)
	}
	// A subtest may report through its parent's t, and call a closure of its parent's.
	around := subtestName(b)
	return !strings.HasPrefix(t.Test, around) && !strings.HasPrefix(around, t.Test+"/")
}
