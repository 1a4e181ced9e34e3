package hunt

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/trace"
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

// siteOf is site for a call path.
func (s source) siteOf(path string) string {
	if path == trace.Outside {
		return path
	}
	return s.site(framesOf(path))
}

func framesOf(path string) (frames []fault.Frame) {
	for at := range strings.SplitSeq(path, fault.PathSeparator) {
		if at != "" {
			frames = append(frames, fault.Frame{At: at})
		}
	}
	return frames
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

// accepts reports whether the user has accepted an answer's failure, by a comment on its
// line or on that of the write that it lost.
func (s source) accepts(a evidence.Answer) bool {
	lines := []fault.Frame{{At: a.Failure.Location}}
	if lost, direct := a.Lost(); direct {
		lines = append(lines, framesOf(lost.Path)...)
	}
	reason, _ := s.ignored(lines)
	return reason != ""
}
