package hunt

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
)

// source answers questions about the user's code.
type source struct{ *gotest.Module }

var (
	generatedMark = regexp.MustCompile(`^// Code generated .* DO NOT EDIT\.`)
	ignoreMark    = regexp.MustCompile(`//\s*flakekit:ignore\b(.*)`)
)

// written drops the frames of generated code, such as a typed clientset's.
func (s source) written(frames []fault.Frame) []fault.Frame {
	for len(frames) > 1 && s.generated(frames[0].At) {
		frames = frames[1:]
	}
	return frames
}

func (s source) generated(location string) bool {
	file, _ := gotest.SplitLocation(location)
	for line := 1; line <= 50; line++ {
		text := s.SourceLine(file + ":" + strconv.Itoa(line))
		if strings.HasPrefix(text, "package ") {
			break
		} else if generatedMark.MatchString(text) {
			return true
		}
	}
	return false
}

// site returns the line that a request is put down to.
func (s source) site(frames []fault.Frame) string {
	if len(frames) == 0 {
		return "(a library that the tests run)"
	}
	return s.written(frames)[0].At
}

// caller returns the line that called the site's function, or "" if that is the
// test itself or one of its function literals.
func (s source) caller(frames []fault.Frame) string {
	frames = s.written(frames)
	for _, f := range frames[1:] {
		if !strings.HasPrefix(frames[0].Func, f.Func+".") && !strings.Contains(s.SourceLine(f.At), "RunSpecs") && f.Func != frames[0].Func {
			return f.At
		}
	}
	return ""
}

// ignored returns the reason in a //flakekit:ignore comment that is on one of the
// path's lines, or alone on the line above.
func (s source) ignored(frames []fault.Frame) (reason string, found bool) {
	for _, f := range frames {
		file, line := gotest.SplitLocation(f.At)
		text := s.SourceLine(f.At)
		if above := strings.TrimSpace(s.SourceLine(file + ":" + strconv.Itoa(line-1))); strings.HasPrefix(above, "//") {
			text += "\n" + above
		}
		if match := ignoreMark.FindStringSubmatch(text); match != nil {
			return strings.TrimSpace(match[1]), true
		}
	}
	return "", false
}

// checksums has one for each line of some files, by file.
type checksums map[string]string

// checksumsOf covers the files that those call paths go through.
func (s source) checksumsOf(paths ...string) checksums {
	sums := checksums{}
	for location := range strings.SplitSeq(strings.Join(paths, " < "), " < ") {
		if file, _ := gotest.SplitLocation(location); file != "" {
			sums[file] = s.checksums(file)
		}
	}
	return sums
}

// checksums ignores indentation, which wrapping a line in a retry changes.
func (s source) checksums(file string) string {
	data, _ := os.ReadFile(filepath.Join(s.Dir, file)) // A file that is gone has no lines.
	var sums strings.Builder
	for line := range strings.Lines(string(data)) {
		fmt.Fprintf(&sums, "%06x ", crc32.ChecksumIEEE([]byte(strings.TrimSpace(line)))>>8)
	}
	return sums.String()
}

func (c checksums) edited(src source) bool {
	for file, sums := range c {
		if src.checksums(file) != sums {
			return true
		}
	}
	return false
}
