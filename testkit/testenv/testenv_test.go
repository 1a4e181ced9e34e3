package testenv_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"github.com/shirou/gopsutil/v4/process"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flakekit/flakekit/internal/run/assets"
	"github.com/flakekit/flakekit/testkit/testenv"
)

const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	if os.Getenv("START_AND_WAIT") != "" {
		_, err := testenv.Start(context.Background(), testenv.Options{Controllers: []testenv.Controller{testenv.Namespaces}})
		fmt.Println(err)
		time.Sleep(patience)
		return
	}
	m.Run()
}

// mentioning returns the command lines of living processes that name dir.
func mentioning(dir string) (lines []string) {
	all, _ := process.Processes()
	for _, p := range all {
		if line, _ := p.Cmdline(); strings.Contains(line, dir) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestNoServerOutlivesAKilledTestBinary(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("promised on Linux only")
	}
	g, tmp := NewWithT(t), filepath.Join(t.TempDir(), "a b")
	g.Expect(os.Mkdir(tmp, 0o700)).To(Succeed())
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "START_AND_WAIT=1", "TMPDIR="+tmp)
	out, err := cmd.StdoutPipe()
	g.Expect(errors.Join(err, cmd.Start())).To(Succeed())
	g.Expect(bufio.NewReader(out).ReadString('\n')).To(Equal("<nil>\n"))
	g.Expect(mentioning(tmp)).To(ContainElements(ContainSubstring("--cert-dir="), ContainSubstring("--data-dir="), ContainSubstring("--controllers=")))

	g.Expect(cmd.Process.Kill()).To(Succeed())
	_ = cmd.Wait()
	g.Eventually(mentioning, patience).WithArguments(tmp).Should(BeEmpty())
}

func TestAControllerThatDiesFailsTheTests(t *testing.T) {
	g, tmp := NewWithT(t), t.TempDir()
	var complaint strings.Builder
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), "START_AND_WAIT=1", "TMPDIR="+tmp), &complaint
	out, err := cmd.StdoutPipe()
	g.Expect(errors.Join(err, cmd.Start())).To(Succeed())
	g.Expect(bufio.NewReader(out).ReadString('\n')).To(Equal("<nil>\n"))
	children, err := (&process.Process{Pid: int32(cmd.Process.Pid)}).Children()
	g.Expect(err).NotTo(HaveOccurred())
	for _, child := range children {
		if line, _ := child.Cmdline(); strings.Contains(line, "--controllers=") {
			g.Expect(child.Kill()).To(Succeed())
		}
	}
	g.Expect(cmd.Wait()).NotTo(Succeed())
	g.Expect(complaint.String()).To(MatchRegexp(`(?s)panic: kube-controller-manager.* has ended: signal: killed.*Its output ends:.*\.go:\d+\]`))
	if runtime.GOOS == "linux" {
		g.Eventually(mentioning, patience).WithArguments(tmp).Should(BeEmpty())
	}
}

func TestStartSaysWhatWentWrong(t *testing.T) {
	g := NewWithT(t)
	g.Expect(testenv.Start(t.Context(), testenv.Options{CRDs: []string{"no/crds"}})).Error().To(MatchError(ContainSubstring("no/crds")))

	env := &envtest.Environment{}
	env.ControlPlane.GetAPIServer().Configure().Set("no-such-flag", "x")
	g.Expect(testenv.Start(t.Context(), testenv.Options{Environment: env})).Error().To(MatchError(And(
		ContainSubstring("kube-apiserver ended with exit status 1"), ContainSubstring("unknown flag: --no-such-flag"))))

	unserved := &unstructured.Unstructured{}
	unserved.SetAPIVersion("none.flakekit.example/v1")
	unserved.SetKind("Thing")
	g.Expect(testenv.Start(t.Context(), testenv.Options{
		Manager: manager.Options{Controller: config.Controller{CacheSyncTimeout: time.Second}},
		Setup: func(mgr manager.Manager) error {
			return builder.ControllerManagedBy(mgr).For(unserved).Complete(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
				return reconcile.Result{}, nil
			}))
		},
	})).Error().To(MatchError(ContainSubstring("is a CRD missing?")))
}

func TestManagerCarriesOnAfterAKill(t *testing.T) {
	g, stopped := NewWithT(t), false
	var env *testenv.Env
	env, err := testenv.Start(t.Context(), testenv.Options{Setup: func(mgr manager.Manager) error {
		_, err := mgr.GetCache().GetInformer(t.Context(), &corev1.ConfigMap{})
		return errors.Join(err, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			<-ctx.Done()
			stopped = true
			return env.Client.List(context.WithoutCancel(ctx), &corev1.NamespaceList{}) // The servers outlast the manager.
		})))
	}})
	g.Expect(err).NotTo(HaveOccurred())
	defer env.Stop()

	restart, err := testenv.KillAPIServer(t.Context(), env.Environment)
	g.Expect(err).NotTo(HaveOccurred())
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "after"}}
	g.Expect(env.Client.Create(t.Context(), cm)).NotTo(Succeed())
	g.Expect(restart()).To(Succeed())
	g.Expect(restart()).To(MatchError(ContainSubstring("already")))
	g.Expect(env.Client.Create(t.Context(), cm)).To(Succeed())
	g.Eventually(func() error { return env.Manager.GetCache().Get(t.Context(), client.ObjectKeyFromObject(cm), cm) }, patience).Should(Succeed())

	g.Expect(env.Stop()).To(Succeed())
	g.Expect(stopped).To(BeTrue())
	g.Expect(testenv.Start(t.Context(), testenv.Options{Environment: env.Environment})).Error().To(MatchError(ContainSubstring("started before")))
}

func TestKillWorksOnASuitesOwnEnvironment(t *testing.T) {
	g := NewWithT(t)
	set, err := assets.Find(t.Context(), ".", os.Stderr)
	g.Expect(err).NotTo(HaveOccurred())
	env := &envtest.Environment{BinaryAssetsDirectory: set.Dir, UseExistingCluster: new(bool), ControlPlaneStartTimeout: patience}
	g.Expect(testenv.KillAPIServer(t.Context(), env)).Error().To(MatchError(ContainSubstring("no kube-apiserver")))
	cfg, err := env.Start()
	g.Expect(err).NotTo(HaveOccurred())
	certs := env.ControlPlane.APIServer.CertDir
	defer func() {
		g.Expect(env.Stop()).To(Succeed())
		g.Expect(certs).NotTo(BeADirectory())
	}()
	c, err := client.New(cfg, client.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	kept := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}
	g.Expect(c.Create(t.Context(), kept)).To(Succeed())

	restart, err := testenv.KillAPIServer(t.Context(), env)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(restart()).To(Succeed())
	g.Expect(c.Get(t.Context(), client.ObjectKeyFromObject(kept), kept)).To(Succeed())
}

func ExampleStart() {
	ctx := context.Background()
	env, err := testenv.Start(ctx, testenv.Options{})
	if err != nil {
		panic(err)
	}
	defer env.Stop() // In a BeforeSuite: DeferCleanup(env.Stop)

	fmt.Println(env.Client.Get(ctx, client.ObjectKey{Name: "default"}, &corev1.Namespace{}))
	// Output: <nil>
}
