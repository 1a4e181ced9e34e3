//go:build flaky

// This suite is flaky on purpose, and only through real races. It updates objects
// while the controller may be writing their status, and timing_test.go has one spec
// for each way of depending on who is quicker.
package flaky

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/examples/kuberay-like/controllers"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
	"github.com/flakekit/flakekit/testkit/testenv"
)

var (
	ctx       = context.Background()
	k8sClient client.Client
	cached    client.Reader
	namespace string
)

func TestOperator(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "flaky")
}

var _ = BeforeSuite(func() {
	ctrl.SetLogger(GinkgoLogr)
	env, err := testenv.Start(ctx, testenv.Options{
		CRDs: []string{"../crds"}, Scheme: fixture.Scheme(), Setup: controllers.Setup,
	})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(env.Stop)
	k8sClient, cached = env.Client, env.Manager.GetClient()
})

var _ = BeforeEach(func() {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	Expect(k8sClient.Create(ctx, ns)).To(Succeed())
	namespace = ns.Name
})

func getResourceFunc(obj client.Object) func() error {
	return func() error { return k8sClient.Get(ctx, client.ObjectKeyFromObject(obj), obj) }
}

func pods(cluster string, group ...string) func() ([]corev1.Pod, error) {
	return func() ([]corev1.Pod, error) {
		var list corev1.PodList
		err := k8sClient.List(ctx, &list, fixture.PodsOf(namespace, cluster, group...)...)
		return list.Items, err
	}
}

// startPods does the kubelet's part, for a head and three workers. Nothing else
// writes Pods, so these updates can't lose a race.
func startPods(cluster string) {
	GinkgoHelper()
	Eventually(pods(cluster)).Should(HaveLen(4))
	all, err := pods(cluster)()
	Expect(err).NotTo(HaveOccurred())
	for _, pod := range all {
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		Expect(k8sClient.Status().Update(ctx, &pod)).To(Succeed())
	}
}
