package hunt

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/source"
	"github.com/flakekit/flakekit/internal/vet"
)

// vetter returns a function that loads some of a module's folders, each set of them once.
func vetter(c Config, module *gotest.Module) func(dirs []string) *vet.Code {
	loaded := map[string]*vet.Code{}
	return func(dirs []string) *vet.Code {
		key := strings.Join(dirs, " ")
		if code, tried := loaded[key]; tried || module.Dir == "" {
			return code
		}
		code, err := vet.Load(context.Background(), gotest.Options{Dir: module.Dir, Tags: c.Tags}, dirs)
		if err != nil {
			fmt.Fprintln(c.Log, "retries are judged by their runs alone, as vet failed:", err)
		}
		loaded[key] = code
		return code
	}
}

// hasBrokenRetry reports whether vet finds that the retry around a call path's write can't work.
func (s *search) hasBrokenRetry(calls string) bool {
	frames := source.Frames(calls)
	var dirs []string
	for _, frame := range frames {
		file, _ := gotest.SplitLocation(frame.At)
		dirs = add(dirs, "./"+path.Dir(file))
	}
	slices.Sort(dirs)
	code := s.vetted(dirs)
	for _, frame := range frames {
		file, line := gotest.SplitLocation(frame.At)
		if code != nil && len(code.BrokenRetry(filepath.Join(s.code.Dir, file), line)) > 0 {
			return true
		}
	}
	return false
}
