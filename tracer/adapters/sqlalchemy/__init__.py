"""SQLAlchemy's ORM: an error in a flush gets the line that made, changed or deleted the object.

`records` notes those lines. When a statement fails, a handler in `failures` takes four steps: `statements`
finds the rows that were sent, `messages` narrows them by what the database said, `causes` finds the lines
behind the rows that are left, and `reporting` hands those to the core.
`connections`, `loads`, `transactions` and `warned` each explain errors that someone else's line caused.
No module here imports the ORM, which a program that uses only Core never loads.
"""

import sys

from ... import Adapter, Probe
from . import connections, failures, loads, progress, records, transactions, warned

# From 2.1 on, internal classes and functions begin with an underscore.
_INTERNAL = "" if getattr(sys.modules.get("sqlalchemy"), "__version__", "").startswith("2.0.") else "_"

_STATE = "sqlalchemy.orm.state:InstanceState"
_SESSION = "sqlalchemy.orm.session:Session"
_PERSISTENCE = "sqlalchemy.orm.persistence"
_DEPENDENCY = f"sqlalchemy.orm.dependency:{_INTERNAL}"
_CONNECTION = "sqlalchemy.engine.base:Connection"
_TRANSACTION = "sqlalchemy.orm.session:SessionTransaction"
_POOL = "sqlalchemy.pool.base"
_CONTEXT = "sqlalchemy.engine.default:DefaultExecutionContext"
_COLLECTIONS = (
    f"sqlalchemy.orm.attributes:{_INTERNAL}CollectionAttributeImpl",
    f"sqlalchemy.orm.writeonly:{_INTERNAL}WriteOnlyAttributeImpl",
)

_RECORDING = [
    # Not InstanceState.__init__, which also runs for every row that a query loads.
    Probe(f"{_STATE}._initialize_instance", on_return=records.made, reads="self, instance"),
    Probe(f"{_STATE}.__setstate__", on_return=records.copied, reads="self"),
    Probe(f"{_SESSION}._merge", on_return=records.merged, reads="merged_state"),
    Probe("sqlalchemy.orm.session:make_transient", on_start=records.made_anew, reads="instance"),
    Probe(
        f"{_STATE}._modified_event",
        on_start=records.assigned,
        reads="self, attr, previous, is_userland",
        when=("self", *records.MAY_BE_CONSTRUCTED),
    ),
    Probe("sqlalchemy.orm.attributes:set_committed_value", on_return=records.preset, reads="state, key"),
    *(
        Probe(f"{collection}.{event}", on_return=records.linked, reads="self, state, value")
        for collection in _COLLECTIONS
        for event in ("fire_append_event", "fire_remove_event")
    ),
    Probe(f"{_SESSION}._delete_impl", on_start=records.deleted, reads="self, state"),
    Probe(
        "sqlalchemy.engine.default:DefaultDialect.do_executemany",
        on_start=progress.batch_started,
        on_raise=progress.batch_failed,
        reads="context",
    ),
]

_SAVING = "uowtransaction, table, records"
_FAILING = [
    Probe(f"{_PERSISTENCE}:_emit_insert_statements", on_raise=failures.insert_failed, reads=_SAVING),
    Probe(f"{_PERSISTENCE}:_emit_update_statements", on_raise=failures.update_failed, reads=_SAVING),
    Probe(
        f"{_PERSISTENCE}:_emit_post_update_statements", on_raise=failures.late_update_failed, reads=_SAVING
    ),
    Probe(
        f"{_PERSISTENCE}:_emit_delete_statements",
        on_raise=failures.delete_failed,
        reads="uowtransaction, table, connection, del_objects",
    ),
    Probe(
        f"{_DEPENDENCY}ManyToManyDP._run_crud",
        on_raise=failures.association_failed,
        reads="self, uowcommit, secondary_insert, secondary_update, secondary_delete",
    ),
    Probe(
        f"{_PERSISTENCE}:_organize_states_for_save",
        on_raise=failures.hook_failed,
        reads="uowtransaction, state",
    ),
    Probe(
        f"{_PERSISTENCE}:_organize_states_for_delete",
        on_raise=failures.hook_failed,
        reads="uowtransaction, state",
    ),
    Probe(f"sqlalchemy.orm.sync:{_INTERNAL}clear", on_raise=failures.blanking_failed, reads="dest, r"),
    Probe("sqlalchemy.orm.unitofwork:UOWTransaction.execute", on_raise=failures.cycle_found, reads="self"),
]

_CONNECTIONS = [
    Probe(f"{_POOL}:_ConnectionRecord.checkout", on_return=connections.checked_out),
    Probe("sqlalchemy.pool.impl:QueuePool._do_get", on_raise=connections.pool_failed, reads="self"),
    Probe(f"{_POOL}:_ConnectionFairy._reset", on_raise=connections.reset_failed),
]

_LOADS = [
    *(
        Probe(f"{_SESSION}.{name}", on_start=loads.added, when=("state", loads.is_expired))
        for name in ("_update_impl", "_delete_impl")
    ),
    Probe(f"{_SESSION}._expunge_states", on_start=loads.expunged, when=("states", bool)),
    Probe(
        f"sqlalchemy.orm.bulk_persistence:{_INTERNAL}BulkUDCompileState._get_matched_objects_on_criteria",
        on_return=loads.bulk_matched,
    ),
    Probe(f"{_STATE}._detach_states", on_start=loads.detached, reads="states", when=("states", bool)),
    Probe(f"{_TRANSACTION}._remove_snapshot", on_start=loads.committed, reads="self"),
    Probe(f"{_TRANSACTION}._restore_snapshot", on_return=loads.rolled_back, reads="self, dirty_only"),
    Probe(
        f"{_TRANSACTION}._restore_snapshot",
        on_start=loads.savepoint_ends,
        reads="self",
        when=("dirty_only", bool),
    ),
    Probe(f"{_SESSION}.expire_all", on_start=loads.all_expired, reads="self"),
    Probe(f"{_SESSION}._conditional_expire", on_start=loads.one_expired, reads="state"),
    Probe(f"{_STATE}._expire_attributes", on_start=loads.some_expired, reads="self, attribute_names"),
    Probe(
        f"sqlalchemy.orm.attributes:{_INTERNAL}AttributeImpl._fire_loader_callables",
        on_raise=loads.load_failed,
        reads="state, key",
    ),
    Probe(
        f"sqlalchemy.orm.dynamic:{_INTERNAL}AppenderMixin._generate",
        on_raise=loads.query_failed,
        reads="self",
    ),
]

_TRANSACTIONS = [
    Probe(
        f"{_TRANSACTION}.rollback",
        on_start=transactions.flush_failed,
        reads="self",
        when=("_capture_exception", bool),
    ),
    Probe(
        f"{_TRANSACTION}._raise_for_prerequisite_state", on_raise=transactions.session_refused, reads="self"
    ),
    transactions.INVALIDATED.remembered_at(
        f"{_CONNECTION}.invalidate", when=lambda each: not each.invalidated
    ),
    Probe(f"{_CONNECTION}._invalid_transaction", on_raise=transactions.connection_refused, reads="self"),
]

_WARNINGS = [
    Probe("warnings:_showwarnmsg", on_start=warned.shown, reads="msg", optional=True),
    Probe("sqlalchemy.util.langhelpers:_warnings_warn", on_raise=warned.raised),
]


def _forget() -> None:
    records.forget()
    connections.forget()
    loads.forget()


ADAPTER = Adapter(
    "sqlalchemy",
    [*_RECORDING, *_FAILING, *_CONNECTIONS, *_LOADS, *_TRANSACTIONS, *_WARNINGS],
    packages="sqlalchemy",
    oldest="2.0",
    relies_on=[
        f"{_STATE}.committed_state",
        f"{_STATE}.key",
        f"{_STATE}.obj",
        f"sqlalchemy.orm.attributes:{_INTERNAL}ScalarAttributeImpl.set(value)",
        f"{_SESSION}._deleted",
        f"{_COLLECTIONS[0]}.set_committed_value()",
        "sqlalchemy.orm.mapper:Mapper._pks_by_table",
        "sqlalchemy.orm.mapper:Mapper._propkey_to_col",
        "sqlalchemy.orm.mapper:Mapper._set_state_attr_by_column()",
        "sqlalchemy.orm.unitofwork:UOWTransaction.attributes",
        "sqlalchemy.orm.unitofwork:UOWTransaction.states",
        "sqlalchemy.orm.unitofwork:UOWTransaction.get_attribute_history(hashkey, state_history)",
        f"sqlalchemy.orm.sync:{_INTERNAL}populate()",
        f"{_PERSISTENCE}:_connections_for_states()",
        f"{_PERSISTENCE}:{_INTERNAL}delete_obj(states_to_delete)",
        *(
            f"{_DEPENDENCY}{direction}DP._synchronize(state, child, uowcommit)"
            for direction in ("OneToMany", "ManyToOne", "ManyToMany")
        ),
        f"{_CONNECTION}.execute(parameters)",
        f"{_CONNECTION}._execute_context(parameters, context)",
        f"{_CONNECTION}._exec_insertmany_context(imv_batch)",
        f"{_CONNECTION}._handle_dbapi_exception(e, is_sub_exec)",
        f"{_CONTEXT}._init_compiled(self, compiled_params, flattened_processors)",
        f"{_CONTEXT}._process_execute_defaults(param)",
        "sqlalchemy.sql.compiler:_InsertManyValuesBatch.batch",
        "sqlalchemy.sql.compiler:_InsertManyValuesBatch.replaced_parameters",
        "sqlalchemy.sql.elements:ColumnElement._label",
        f"{_POOL}:_ConnectionRecord._ConnectionRecord__pool",
        f"{_POOL}:_ConnectionRecord.fairy_ref",
        f"{_POOL}:_ConnectionFairy._connection_record",
        f"{_POOL}:_finalize_fairy(connection_record, is_gc_cleanup)",
        f"{_STATE}._instance_dict",
        f"{_SESSION}.expunge_all()",
        f"{_SESSION}._new",
        f"{_SESSION}._register_persistent(self, state)",
        f"{_TRANSACTION}._dirty",
        f"{_TRANSACTION}._rollback_exception",
        "sqlalchemy.orm.identity:IdentityMap._modified",
        "sqlalchemy.orm.identity:IdentityMap._wr",
        "sqlalchemy.orm.unitofwork:UOWTransaction.register_object(state)",
    ],
    pending=connections.pending,
    stop=_forget,
)
