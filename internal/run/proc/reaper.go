package proc

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
)

// Guard starts a process that ends the family's trees if this one is killed
// outright. argv is a command that passes its last argument, which Guard adds,
// and its stdin to Reap. Call release when the trees have ended.
func (f *Family) Guard(argv []string) (release func(), err error) {
	cmd := exec.Command(argv[0], append(argv[1:len(argv):len(argv)], f.mark)...)
	cmd.SysProcAttr = newSession() // Out of reach of a signal sent to our group.
	lifeline, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the clean-up process: %w", err)
	}
	f.reaper = lifeline
	return func() {
		_ = lifeline.Close()
		_ = cmd.Wait()
	}, nil
}

// notice is what a family tells the process that guards it.
type notice struct {
	Folder string
	Owned  bool
}

// Own has a folder removed if this process is killed, and the family is guarded. Call disown before removing it, since
// its name may then be another's.
func (f *Family) Own(folder string) (disown func()) {
	tell := func(owned bool) {
		if f.reaper != nil {
			_ = json.NewEncoder(f.reaper).Encode(notice{folder, owned}) // Without a reaper, there is only less clean-up.
		}
	}
	tell(true)
	return func() { tell(false) }
}

var familyMark = regexp.MustCompile(`^FLAKEKIT_TREE_[A-Z2-7]{16}_$`)

// Reap waits for lifeline to close, then kills the family with that mark. It returns the folders that the family still owned.
func Reap(mark string, lifeline io.Reader) (folders []string, err error) {
	if !familyMark.MatchString(mark) {
		return nil, errors.New("not the mark of a flakekit run")
	}
	// A broken lifeline means the same as a closed one.
	for notices := json.NewDecoder(lifeline); ; {
		var n notice
		if notices.Decode(&n) != nil {
			break
		}
		folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == n.Folder })
		if n.Owned {
			folders = append(folders, n.Folder)
		}
	}
	m := membership{mark: mark, known: map[identity]bool{}}
	return folders, m.killAll()
}
