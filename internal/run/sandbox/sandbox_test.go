package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/run/proc"
)

func TestARoomLeadsToNoCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", "/the/developers")
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	for useCluster, want := range map[bool]string{false: "0 ", true: "/the/developers true"} {
		g := NewWithT(t)
		s, err := New(proc.NewFamily(), nil, useCluster)
		g.Expect(err).NotTo(HaveOccurred())
		room, err := s.Enter(t.TempDir())
		g.Expect(err).NotTo(HaveOccurred())
		shell := exec.Command("sh", "-c", `if [ -f "$KUBECONFIG" ]; then printf %d $(wc -c < "$KUBECONFIG"); else printf %s "$KUBECONFIG"; fi; printf " %s" "$USE_EXISTING_CLUSTER"`)
		shell.Env = room.Env
		g.Expect(shell.Output()).To(BeEquivalentTo(want))
		g.Expect(errors.Join(room.Leave(), s.Close())).To(Succeed())
	}
}

func TestRoomsAreApartAndLeaveNothing(t *testing.T) {
	g, reports, temp := NewWithT(t), t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temp)
	s, err := New(proc.NewFamily(), []string{"OUT={dir}/out"}, false)
	g.Expect(err).NotTo(HaveOccurred())
	var rooms []Room
	for _, name := range []string{"one", "two words"} {
		room, err := s.Enter(filepath.Join(reports, name))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(room.Env).To(ContainElement("OUT=" + filepath.Join(reports, name, "out")))
		g.Expect(NamesOwnFile("open " + room.tmp + "/lock")).To(BeTrue())
		g.Expect(os.MkdirAll(filepath.Join(room.tmp, "locked", "in"), 0o700)).To(Succeed())
		g.Expect(os.Chmod(filepath.Join(room.tmp, "locked"), 0o500)).To(Succeed())
		g.Expect(os.Symlink(reports, filepath.Join(room.tmp, "link"))).To(Succeed())
		rooms = append(rooms, room)
	}
	g.Expect(rooms[0].tmp).NotTo(Equal(rooms[1].tmp))
	g.Expect(errors.Join(rooms[0].Leave(), rooms[1].Leave(), s.Close())).To(Succeed())
	g.Expect(os.ReadDir(temp)).To(BeEmpty())
	g.Expect(os.ReadDir(reports)).To(HaveLen(2), "a link is not followed")
}

func TestCheckEnv(t *testing.T) {
	g := NewWithT(t)
	g.Expect(CheckEnv([]string{"A=", "KUBECONFIG={dir}/config", "USE_EXISTING_CLUSTER=False"}, false)).To(Succeed())
	g.Expect(CheckEnv([]string{"KUBECONFIG=/mine"}, true)).To(Succeed())
	g.Expect(CheckEnv([]string{"KUBECONFIG=/mine"}, false)).To(MatchError(ContainSubstring("--use-cluster")))
	g.Expect(CheckEnv([]string{"A =b"}, false)).To(MatchError(ContainSubstring("NAME=VALUE")))
}
