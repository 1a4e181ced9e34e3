package fixed

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/envtest/komega"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
	"github.com/flakekit/flakekit/testkit"
)

var _ = Describe("a service", func() {
	var service *v1alpha1.ComputeService
	var front *corev1.Service
	var first string
	awaitPending := func() string {
		GinkgoHelper()
		Eventually(komega.Object(service)).Should(And(testkit.HaveObservedGeneration(), HaveField("Status.PendingCluster", Not(BeEmpty()))))
		return service.Status.PendingCluster
	}
	pointTo := func(cluster string) OmegaMatcher {
		return HaveField("Spec.Selector", HaveKeyWithValue(v1alpha1.ClusterLabel, cluster))
	}

	BeforeEach(func() {
		service = fixture.Service(namespace)
		front = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: service.Name}}
		Expect(testkit.Create(ctx, env.Client, service)).To(Succeed())
		first = awaitPending()
		startPods(first)
		Eventually(komega.Object(front)).Should(pointTo(first))
	})

	It("scales its cluster in place", func() {
		Expect(testkit.Update(ctx, env.Client, service, func() error {
			service.Spec.Cluster.WorkerGroups[0].Replicas = ptr.To[int32](4)
			return nil
		})).To(Succeed())
		awaitPods(4, first, fixture.Group)
		Expect(fetch(front)()).To(pointTo(first))
	})

	It("switches to a new image with no downtime", func() {
		Eventually(fetch(service)).Should(testkit.HaveCondition(v1alpha1.Ready, "True"))
		Expect(testkit.Update(ctx, env.Client, service, func() error {
			service.Spec.Cluster.Image = "compute:2"
			return nil
		})).To(Succeed())
		second := awaitPending()
		Expect(fetch(front)()).To(pointTo(first), "the new cluster isn't ready yet")

		startPods(second)
		Eventually(fetch(front)).Should(pointTo(second))
		Eventually(fetch(&v1alpha1.ComputeCluster{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: first}})).Should(testkit.BeGone())
	})
})
