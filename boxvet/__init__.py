"""Label generated images with a teacher and a human audit, then find out whether they help a detector.

Every command is one of the functions here. They are imported on first use, so that starting is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boxvet import analysis as analysis
    from boxvet import metrics as metrics
    from boxvet.errors import BoxvetError as BoxvetError
    from boxvet.labeling.prelabel import prelabel as prelabel
    from boxvet.labeling.proposals.adopting import adopt_teacher as adopt_teacher
    from boxvet.labeling.proposals.teacher_training import train_teacher as train_teacher
    from boxvet.labeling.studio.access import studio_down as studio_down
    from boxvet.labeling.studio.access import studio_invite as studio_invite
    from boxvet.labeling.studio.access import studio_up as studio_up
    from boxvet.pipeline.audit.answers import pull_reviewed as pull_reviewed
    from boxvet.pipeline.audit.answers import requeue as requeue
    from boxvet.pipeline.audit.answers import restore as restore
    from boxvet.pipeline.audit.answers import watch as watch
    from boxvet.pipeline.audit.improving import improve as improve
    from boxvet.pipeline.audit.origins import origins as origins
    from boxvet.pipeline.audit.refit import refit_teacher as refit_teacher
    from boxvet.pipeline.datasets.add import add as add
    from boxvet.pipeline.datasets.curation import Curation as Curation
    from boxvet.pipeline.datasets.export import export as export
    from boxvet.pipeline.datasets.first_look import first_look as first_look
    from boxvet.pipeline.datasets.generate import generate as generate
    from boxvet.pipeline.datasets.generators.diffusion import Diffusion as Diffusion
    from boxvet.pipeline.datasets.init import init as init
    from boxvet.pipeline.datasets.remove import remove as remove
    from boxvet.pipeline.demo.demo import demo as demo
    from boxvet.pipeline.maintenance.backup import backup as backup
    from boxvet.pipeline.maintenance.doctor.examination import doctor as doctor
    from boxvet.pipeline.maintenance.repair import repair as repair
    from boxvet.pipeline.maintenance.status import status as status
    from boxvet.pipeline.reporting.report import report as report
    from boxvet.pipeline.scoring.folders import score_folders as score_folders
    from boxvet.pipeline.scoring.pools import score as score
    from boxvet.pipeline.studies.mixes import mix as mix
    from boxvet.pipeline.studies.planning import plan as plan
    from boxvet.pipeline.studies.results import results as results
    from boxvet.pipeline.studies.train import RunsFailed as RunsFailed
    from boxvet.pipeline.studies.train import train as train
    from boxvet.workspace import Workspace as Workspace

_MODULE_OF = {
    "BoxvetError": "errors",
    "Curation": "pipeline.datasets.curation",
    "Diffusion": "pipeline.datasets.generators.diffusion",
    "RunsFailed": "pipeline.studies.train",
    "Workspace": "workspace",
    "add": "pipeline.datasets.add",
    "adopt_teacher": "labeling.proposals.adopting",
    "backup": "pipeline.maintenance.backup",
    "demo": "pipeline.demo.demo",
    "doctor": "pipeline.maintenance.doctor.examination",
    "export": "pipeline.datasets.export",
    "first_look": "pipeline.datasets.first_look",
    "generate": "pipeline.datasets.generate",
    "improve": "pipeline.audit.improving",
    "init": "pipeline.datasets.init",
    "mix": "pipeline.studies.mixes",
    "origins": "pipeline.audit.origins",
    "plan": "pipeline.studies.planning",
    "prelabel": "labeling.prelabel",
    "pull_reviewed": "pipeline.audit.answers",
    "refit_teacher": "pipeline.audit.refit",
    "remove": "pipeline.datasets.remove",
    "repair": "pipeline.maintenance.repair",
    "report": "pipeline.reporting.report",
    "requeue": "pipeline.audit.answers",
    "restore": "pipeline.audit.answers",
    "results": "pipeline.studies.results",
    "score": "pipeline.scoring.pools",
    "score_folders": "pipeline.scoring.folders",
    "status": "pipeline.maintenance.status",
    "studio_down": "labeling.studio.access",
    "studio_invite": "labeling.studio.access",
    "studio_up": "labeling.studio.access",
    "train": "pipeline.studies.train",
    "train_teacher": "labeling.proposals.teacher_training",
    "watch": "pipeline.audit.answers",
}
_PACKAGES = ("analysis", "metrics")
__all__ = [*_MODULE_OF, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"boxvet.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'boxvet' has no attribute {name!r}")
    return getattr(import_module(f"boxvet.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
