from .acceptance.record import Acceptance as Acceptance
from .engine.store import Engine as Engine
from .errors import DeviceError as DeviceError
from .errors import InputError as InputError
from .errors import TrtevalError as TrtevalError
from .health.diagnosis import Diagnosis as Diagnosis
from .model.qdq import GraphCheck as GraphCheck
from .quantization.calibration import Calibration as Calibration
from .quantization.quantized import Quantized as Quantized
from .run.bench import Bench as Bench
from .run.folder import Run as Run
from .run.folder import load_run as load_run
from .summary.results import Report as Report
from .verdict.comparison import Comparison as Comparison
from .workflows.accept import accept as accept
from .workflows.bench import bench as bench
from .workflows.build import build as build
from .workflows.calibrate import calibrate as calibrate
from .workflows.check import check as check
from .workflows.compare import compare as compare
from .workflows.demo import demo as demo
from .workflows.doctor import doctor as doctor
from .workflows.evaluate import evaluate as evaluate
from .workflows.quantize import quantize as quantize
from .workflows.report import report as report
from .workflows.score import score as score

__version__: str
