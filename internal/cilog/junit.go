package cilog

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/gotest"
)

// junitCase is a testcase element, as far as it has been read.
type junitCase struct {
	name, class string
	// dir is in Ginkgo's reports alone.
	dir              string
	failed, panicked bool
	// message is the failure's attribute, and text its content.
	message, text string
}

func readJUnit(r io.Reader, log *Log) error {
	stream := &elements{Reader: r}
	decoder := xml.NewDecoder(stream)
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	log.Whole = true
	var c junitCase
	dir, depth, inFailure := "", 0, false
	for {
		stream.next()
		token, err := decoder.RawToken()
		switch {
		case errors.Is(err, io.EOF) && depth == 0:
			markParents(log)
			return nil
		case errors.Is(err, io.EOF):
			return errors.New("it begins like a JUnit report, but is cut short")
		case err != nil:
			return fmt.Errorf("it begins like a JUnit report, but %w", err)
		}
		switch element := token.(type) {
		case xml.StartElement:
			depth++
			switch element.Name.Local {
			case "testsuite":
				dir = attribute(element, "package")
			case "property":
				log.Shuffled = log.Shuffled || attribute(element, "name") == "RandomizeAllSpecs" && attribute(element, "value") == "true"
			case "testcase":
				c = junitCase{name: attribute(element, "name"), class: attribute(element, "classname"), dir: dir}
			case "failure", "error":
				inFailure = attribute(element, "type") != "interrupted"
				c.failed, c.panicked = inFailure, attribute(element, "type") == "panicked"
				c.message = attribute(element, "message")
			}
		case xml.CharData:
			if inFailure && len(c.text) < MaxElement {
				c.text += string(element)
			}
		case xml.EndElement:
			depth--
			inFailure = false
			if element.Name.Local == "testcase" && c.failed {
				c.report(log)
			}
		}
	}
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

var (
	goTestName = regexp.MustCompile(`^(Test|Example|Fuzz)\S*$`)
	// ownFailure is the first line of a failure in the junit.xml of flakekit run.
	ownFailure = regexp.MustCompile(`^(?:[a-z-]+ at )?(.+\.go:\d+): \d+/\d+ = .*\n((?s).*?)\nlog: `)
)

// report adds the case's failure. Its text is console output, of the testing package or of Ginkgo.
func (c junitCase) report(log *Log) {
	isGoTest := goTestName.MatchString(c.name)
	if own := ownFailure.FindStringSubmatch(c.text); own != nil {
		log.add(Failure{Package: c.class, Test: c.name, Spec: !isGoTest, Entries: []Entry{{own[1], own[2]}}})
		return
	}
	inner := &Log{}
	output := &console{log: inner}
	if isGoTest {
		output.line("--- FAIL: " + c.name)
	}
	for line := range strings.Lines(c.text) {
		output.line(bare(strings.TrimSuffix(line, "\n")))
	}
	output.end(c.class)
	if c.name == "TestMain" || strings.HasSuffix(c.name, " failed]") { // what converters call a package that didn't build
		log.BuildError = cmp.Or(log.BuildError, inner.BuildError, clip(c.name+" "+c.class, maxName))
		return
	}
	if isGoTest {
		// Some converters repeat the result's own line, and the output of a suite is its Go test's.
		told := slices.ContainsFunc(inner.Failures, func(f Failure) bool { return len(f.Entries) > 0 })
		for _, f := range inner.Failures {
			if len(f.Entries) > 0 || !told {
				log.add(f)
			}
		}
		return
	}
	f := Failure{Spec: true, Dir: c.dir}
	f.name(c.name)
	if c.name == "BeforeSuite" || c.name == "AfterSuite" {
		f.Test, f.Node = "", c.name
	}
	if len(inner.Failures) > 0 {
		f.Entries = inner.Failures[0].Entries
	} else {
		f.Declared, f.Entries = c.bareEntries()
	}
	log.add(f)
}

// bareEntries is for Ginkgo v1, which writes the spec's line, the message and the failing line,
// and for the first releases of v2, which write the failing line alone.
func (c junitCase) bareEntries() (declared string, entries []Entry) {
	lines := strings.Split(strings.TrimSpace(c.text), "\n")
	first := locationIn(strings.TrimSpace(lines[0]))
	if c.message != "" || first == "" {
		return "", (&specFailure{message: c.message, location: first, panicked: c.panicked, stack: gotest.Frames(c.text)}).finish().Entries
	}
	f := specFailure{first: true}
	g := ginkgo{block: &f, state: inMessage}
	for _, line := range lines[1:] {
		f.panicked = f.panicked || line == "Test Panicked"
		g.line(strings.TrimSpace(strings.Replace(line, "Full stack:", "Full Stack Trace", 1)))
	}
	return first, f.finish().Entries
}

func markParents(log *Log) {
	for i, f := range log.Failures {
		log.Failures[i].Parent = !f.Spec && slices.ContainsFunc(log.Failures, func(other Failure) bool {
			return other.Package == f.Package && strings.HasPrefix(other.Test, f.Test+"/")
		})
	}
}
